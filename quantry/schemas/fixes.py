"""An error's fix as data: fields that are added to a recipe."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

Fix = Annotated[
    dict[str, Any] | None,
    Field(
        exclude_if=lambda fix: fix is None,
        description="These fields mend the recipe, if any do. Their lists are added to the "
        "recipe's, their objects are merged with its own, and null removes a key.",
    ),
]


def with_fix(fields: Mapping[str, Any], fix: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a recipe, after a fix."""
    merged = dict(fields)
    for key, value in fix.items():
        if isinstance(value, list) and isinstance(merged.get(key), list):
            merged[key] = [one for one in merged[key] if one not in value] + value
        elif isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = {k: v for k, v in (merged[key] | value).items() if v is not None}
        else:
            merged[key] = value
    return {key: value for key, value in merged.items() if value is not None}
