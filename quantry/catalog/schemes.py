"""What each scheme means: the forms that it lets a layer take."""

from collections.abc import Mapping
from dataclasses import dataclass

from quantry.catalog.targets import Target
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Form, Scheme

RUN_TIME_FORMS: tuple[Form, ...] = (
    "dynamic",
    "dynamic-outliers",
    "per-token",
    "per-token-outliers",
)
INTEGER_FORMS: tuple[Form, ...] = ("static", *RUN_TIME_FORMS)
ACTIVATION_BITS: Mapping[Form, int] = {"static": 8, "int16": 16}
"""The forms whose activations have calibrated ranges."""
BLOCK_BITS: Mapping[Form, int] = {"w8": 8, "w4": 4, "w2": 2}
LOW_BIT_FORMS: tuple[Form, ...] = ("a2w1", "a1w1")
FLOAT_FORMS: tuple[Form, ...] = ("float", "fp16", "fp16-folded")
"""The forms whose weights stay floating-point numbers."""
FLOAT_ONCE_LOADED: tuple[Form, ...] = ("float", "w8-folded", "fp16-folded")
"""The forms that run exactly as the float layer does."""


@dataclass(frozen=True)
class SchemeMeaning:
    description: str
    forms: tuple[Form, ...]
    """A target must have one of these to run the scheme."""
    fallbacks: tuple[Form, ...] = ()
    """For a layer that can take none of `forms`: the first that it can."""
    needs_data: bool = False


_WEIGHTS_ALONE: tuple[Form, ...] = ("int8-rows", "w8-folded")

SCHEMES: Mapping[Scheme, SchemeMeaning] = {
    "auto": SchemeMeaning(
        "The mix of forms that is best for the goal, within the budget",
        (*INTEGER_FORMS, *_WEIGHTS_ALONE, *BLOCK_BITS, "int16", "fp16", "fp16-folded", "float"),
        needs_data=True,
    ),
    "int8": SchemeMeaning(
        "8-bit integer arithmetic, in the form that suits each layer",
        INTEGER_FORMS,
        _WEIGHTS_ALONE,
        needs_data=True,
    ),
    "int8-static": SchemeMeaning(
        "Standard QDQ with calibrated ranges", ("static",), _WEIGHTS_ALONE, needs_data=True
    ),
    "int8-dynamic": SchemeMeaning(
        "8-bit matrix products with ranges taken at run time", RUN_TIME_FORMS, _WEIGHTS_ALONE
    ),
    "w8": SchemeMeaning("8-bit weights in blocks", ("w8",), _WEIGHTS_ALONE),
    "w4": SchemeMeaning("4-bit weights in blocks", ("w4",), _WEIGHTS_ALONE),
    "w2": SchemeMeaning("2-bit weights in blocks", ("w2",), _WEIGHTS_ALONE),
    "int16": SchemeMeaning(
        "16-bit activations and 8-bit weights, as QDQ", ("int16",), _WEIGHTS_ALONE, needs_data=True
    ),
    "fp16": SchemeMeaning("float16, except where it would overflow", ("fp16",)),
    # A network that was trained for these needs no data, so that is for the engine to say.
    "a2w1": SchemeMeaning("2-bit activations and 1-bit weights", ("a2w1",), _WEIGHTS_ALONE),
    "a1w1": SchemeMeaning("1-bit activations and 1-bit weights", ("a1w1",), _WEIGHTS_ALONE),
}


def schemes_of(target: Target) -> list[Scheme]:
    return [name for name, scheme in SCHEMES.items() if target.forms.intersection(scheme.forms)]


def default_budget(scheme: Scheme) -> Budget:
    """A named scheme's budget is only there to catch a collapse."""
    return Budget(sqnr_db=25 if scheme == "auto" else 15)
