"""Options that several commands share, and the recipe that they add up to."""

import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError
from typer import Option

from quantry.api.runner import as_recipe
from quantry.catalog.data_formats import DATA_FORMATS
from quantry.catalog.devices import DEVICES
from quantry.errors import InputError
from quantry.schemas.fixes import with_fix
from quantry.schemas.outputs import Budget
from quantry.schemas.problem import explain
from quantry.schemas.recipe import Recipe

DATA_HELP = "Samples, in one of these formats: {}. A folder is read as a zip is.".format(
    "; ".join(row.label.replace("`", "") for row in DATA_FORMATS.values())
)
_A_RECIPE = 'should hold a recipe: a JSON object such as `{"scheme": "int8"}`'
_FIELDS = TypeAdapter(dict[str, Any])

BudgetLimits = Annotated[
    list[str] | None,
    Option(
        "--budget",
        metavar="KEY=VALUE",
        help=f"A limit to meet; may be repeated. Keys: {', '.join(Budget.model_fields)}.",
    ),
]
Devices = Annotated[
    list[str] | None,
    Option(
        "--device",
        help=f"Where to run it, of {', '.join(DEVICES)} and agent:NAME; may be repeated. "
        "By default the target's own if there is one, or else cpu.",
    ),
]
Strict = Annotated[
    bool,
    Option("--strict", help="Pass only if the whole 95% interval of each figure is within budget."),
]
RecipeFile = Annotated[
    Path | None,
    Option("--recipe", help="A recipe in JSON or YAML. Other options override its fields."),
]
RecipeChanges = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="JSON",
        help="Fields to add to the recipe, as an error offers them; may be repeated.",
    ),
]
ReportFile = Annotated[Path | None, Option("--report", help="Where to write the JSON report.")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass whose fields become options, which Typer cannot do."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def spread(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in members[name]})
        command(**given)

    flat = [each for name, each in parameters.items() if name not in groups]
    flat += [each for fields in members.values() for each in fields.values()]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    vars(spread)["__signature__"] = signature
    spread.__annotations__ = {each.name: each.annotation for each in flat}
    return spread


def build_recipe(
    file: Path | None,
    limits: list[str] | None = None,
    changes: list[str] | None = None,
    **overrides: object,
) -> Recipe:
    """Read the recipe in a file, and apply the options that were given on top of it."""
    saved = file and read_object(file, "invalid_recipe", _A_RECIPE)
    fields = as_recipe(saved or None).model_dump(exclude_unset=True)
    fields |= {name: value for name, value in overrides.items() if value}
    if limits:
        given = key_values(
            "--budget", limits, Budget.model_fields, example="sqnr_db=27.5", code="invalid_budget"
        )
        fields["budget"] = (fields.get("budget") or {}) | given
    for change in changes or ():
        try:
            fields = with_fix(fields, _FIELDS.validate_json(change))
        except ValidationError as error:
            message = f"The text after --set {_A_RECIPE}. {explain(error.errors())}"
            raise InputError("invalid_recipe", message) from error
    return as_recipe(fields)


def split_commas(options: list[str] | None) -> list[str]:
    """Split a repeated option at its commas, so that `--ops A,B --ops C` names three."""
    words = (word.strip() for option in options or () for word in option.split(","))
    return [word for word in words if word]


def key_values(
    option: str, pairs: list[str], keys: Iterable[str], *, example: str, code: str
) -> dict[str, str]:
    """Parse the KEY=VALUE pairs of a repeated option, and refuse a key that is not known."""
    values = {}
    for pair in split_commas(pairs):
        key, _, value = (part.strip() for part in pair.partition("="))
        if key not in keys or not value:
            raise InputError(
                code,
                f"{option} takes KEY=VALUE, such as {example}, not {pair!r}. "
                f"The keys are {', '.join(keys)}.",
            )
        values[key] = value
    return values


def read_object(file: Path, code: str, otherwise: str) -> dict[str, Any]:
    """Read a file that must hold one object, as JSON or YAML. `otherwise` is said of others."""

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            if key in fields and fields[key] != value:
                raise InputError(code, f"{file} gives {key!r} two values. Keep one.")
            fields[key] = value
        return fields

    is_yaml = file.suffix.lower() in (".yaml", ".yml")
    try:
        content = file.read_bytes()
        fields = (
            _from_yaml(content, once_each)
            if is_yaml
            else json.loads(content, object_pairs_hook=once_each)
        )
    except OSError as error:
        raise InputError(code, f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        from quantry.files.json_text import slip_at

        slip = slip_at(error.doc, error.pos) if isinstance(error, json.JSONDecodeError) else None
        hint = f" {slip}" if slip else ""
        said = " ".join(str(error).split())
        raise InputError(
            code, f"{file} is not {'YAML' if is_yaml else 'JSON'}: {said}.{hint}"
        ) from error
    if not isinstance(fields, dict):
        raise InputError(code, f"{file} {otherwise}.")
    return fields


def _from_yaml(content: bytes, once_each: Callable[[list[tuple[str, Any]]], object]) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """Refuses a key with two values, of which YAML's own loader keeps the last."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            pairs = [
                (key.value, str(value.value)) for key, value in node.value if key.value != "<<"
            ]
            once_each([(str(key), value) for key, value in pairs])
            return super().construct_mapping(node, deep)

    try:
        return yaml.load(content, Loader) or {}
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from error
