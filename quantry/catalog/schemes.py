"""What each scheme means: the forms that it lets a layer take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from quantry.catalog.forms import DYNAMIC_FORMS, INTEGER_FORMS, Form, forms_where
from quantry.catalog.targets import Target


@dataclass(frozen=True)
class SchemeMeaning:
    """The forms that a scheme asks for, and what it needs."""

    description: str
    forms: tuple[Form, ...]
    """A target must have one of these to run the scheme."""
    fallbacks: tuple[Form, ...] = ()
    """For a layer that can take none of `forms`: the first that it can."""
    safer_forms: tuple[tuple[Form, ...], ...] = ()
    """For a layer that would ruin the model: the first of these groups of which it can take any."""
    needs_data: bool = False
    default_sqnr_db: float = 15
    """The budget where the recipe sets none. A named scheme's only catches a collapse."""
    names_a_format: bool = True
    """Its result is handed out even if it is no smaller, since the user asked for those forms."""
    fuses: bool = True
    """False where it promises standard operators, or gains nothing from the runtime's own."""


_WEIGHTS_ALONE: tuple[Form, ...] = ("int8-rows", "w8-folded")

SCHEMES: Mapping[str, SchemeMeaning] = {
    "auto": SchemeMeaning(
        "The mix of forms that is best for the goal, within the budget",
        # float16 is as small as int16, is accurate enough for any search, and needs no solving.
        # Only some of a target's GPUs have 8-bit floats, so those have to be asked for.
        forms_where(
            lambda row: row.family not in ("binary", "float8") and row.name != "w16-folded"
        ),
        needs_data=True,
        default_sqnr_db=25,
        names_a_format=False,
    ),
    "int8": SchemeMeaning(
        "8-bit integer arithmetic, in the form that suits each layer",
        INTEGER_FORMS,
        _WEIGHTS_ALONE,
        safer_forms=(("w8-folded", "w16-folded"), ("int16",), ("float",)),
        needs_data=True,
        names_a_format=False,
    ),
    "int8-static": SchemeMeaning(
        "Standard QDQ with calibrated ranges",
        ("static",),
        _WEIGHTS_ALONE,
        needs_data=True,
        fuses=False,
    ),
    "int8-dynamic": SchemeMeaning(
        "8-bit matmuls with ranges taken at run time", DYNAMIC_FORMS, _WEIGHTS_ALONE
    ),
    "w8": SchemeMeaning("8-bit weights in blocks", ("w8",), _WEIGHTS_ALONE),
    "w4": SchemeMeaning("4-bit weights in blocks", ("w4",), _WEIGHTS_ALONE),
    "w2": SchemeMeaning("2-bit weights in blocks", ("w2",), _WEIGHTS_ALONE),
    "int16": SchemeMeaning(
        "16-bit activations and 8-bit weights, as QDQ",
        ("int16",),
        _WEIGHTS_ALONE,
        needs_data=True,
        fuses=False,
    ),
    "fp8": SchemeMeaning("8-bit floats, as QDQ", ("fp8",), needs_data=True, fuses=False),
    "fp16": SchemeMeaning("float16, except where it would overflow", ("fp16",), fuses=False),
    # A network that was trained for these needs no data, so that is for the engine to say.
    "a2w1": SchemeMeaning("2-bit activations and 1-bit weights", ("a2w1",), _WEIGHTS_ALONE),
    "a1w1": SchemeMeaning("1-bit activations and 1-bit weights", ("a1w1",), _WEIGHTS_ALONE),
}


if TYPE_CHECKING:
    Scheme = str
    RuleScheme = str
else:
    Scheme = Literal[tuple(SCHEMES)]
    RuleScheme = Literal[("float", *(name for name in SCHEMES if name != "auto"))]


def schemes_of(target: Target) -> list[Scheme]:
    """The schemes that a target can run."""
    return [name for name, scheme in SCHEMES.items() if target.forms.intersection(scheme.forms)]
