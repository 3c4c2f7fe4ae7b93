"""The most that a recipe may hold. A list that is too long is refused before its items are read."""

from collections.abc import Mapping, Sized
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, ValidatorFunctionWrapHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

MOST_RULES = 10_000  # a resolved recipe has a rule for each layer, and must be accepted again
MOST_ENTRIES = 1_000  # in each other list, where a glob can stand for any number of names
MOST_AXES = 64  # NumPy's own limit
MOST_NAME_CHARACTERS = 65_536  # converters join names into ones of several thousand

RECIPE_LIMITS: Mapping[str, int] = {
    "recipe_rules": MOST_RULES,
    "recipe_entries": MOST_ENTRIES,
    "recipe_axes": MOST_AXES,
    "recipe_name_characters": MOST_NAME_CHARACTERS,
}
"""The limits by the names under which `/v1/capabilities` publishes them."""

_KEYWORDS = {"array": "maxItems", "object": "maxProperties", "string": "maxLength"}
_ENFORCED = ContextVar("recipe_limits_enforced", default=True)


@dataclass(frozen=True)
class AtMost:
    """Annotates a list, dictionary or string with its greatest length."""

    length: int

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        described = handler(schema)
        return described | {_KEYWORDS[described["type"]]: self.length}

    def _check(self, value: object) -> object:
        if isinstance(value, Sized) and len(value) > self.length and _ENFORCED.get():
            unit = "characters" if isinstance(value, str) else "entries"
            raise ValueError(
                f"it has {len(value):,} {unit}, and the limit is {self.length:,}; "
                "a glob such as `/encoder/*` can stand for many names"
            )
        return value


Name = Annotated[str, AtMost(MOST_NAME_CHARACTERS)]
"""The name of a node, an operator or a tensor, or a shell glob."""


def without_limits(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Validates a recipe of any size, since a stored report must open whatever the limits are."""
    token = _ENFORCED.set(False)
    try:
        return validate(value)
    finally:
        _ENFORCED.reset(token)
