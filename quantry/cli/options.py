"""Options that several commands share, and the recipe that they add up to."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from quantry.errors import InputError
from quantry.runner import as_recipe
from quantry.schemas.devices import DEVICES
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe

DATA_HELP = "Samples: .npz, .npy, a zip, JSON, JSON Lines or a folder of images."

Url = Annotated[
    str | None,
    Option(envvar="QUANTRY_URL", help="The service that does the work, instead of this process."),
]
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
        help=f"Where to run it, of {', '.join(DEVICES)}; may be repeated. "
        "By default the target's own if there is one, or else cpu.",
    ),
]
RecipeFile = Annotated[
    Path | None, Option("--recipe", help="A recipe in JSON. Other options override its fields.")
]
ReportFile = Annotated[Path | None, Option("--report", help="Where to write the JSON report.")]


def build_recipe(file: Path | None, limits: list[str] | None = None, **overrides: object) -> Recipe:
    """The file's recipe, with the options that were given on top."""
    fields = as_recipe(_read(file) if file else None).model_dump(exclude_unset=True)
    fields |= {name: value for name, value in overrides.items() if value}
    if limits:
        fields["budget"] = (fields.get("budget") or {}) | dict(map(_limit, split_commas(limits)))
    return as_recipe(fields)


def split_commas(options: list[str] | None) -> list[str]:
    """`--ops A,B --ops C` names three."""
    words = (word.strip() for option in options or () for word in option.split(","))
    return [word for word in words if word]


def _read(file: Path) -> dict[str, Any]:
    try:
        fields = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError("invalid_recipe", f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise InputError("invalid_recipe", f"{file} is not JSON: {error}.") from error
    if not isinstance(fields, dict):
        message = f'{file} should hold a JSON object, such as {{"scheme": "int8"}}.'
        raise InputError("invalid_recipe", message)
    return fields


def _limit(pair: str) -> tuple[str, str]:
    key, _, value = (part.strip() for part in pair.partition("="))
    if key not in Budget.model_fields or not value:
        raise InputError(
            "invalid_budget",
            f"--budget takes KEY=VALUE, such as sqnr_db=27.5, not {pair!r}. "
            f"The keys are {', '.join(Budget.model_fields)}.",
        )
    return key, value
