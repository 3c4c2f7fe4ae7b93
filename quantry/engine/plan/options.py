"""The forms that are open to a layer, given the layer, the target and the recipe."""

from collections.abc import Collection

from quantry.catalog.schemes import ACTIVATION_BITS, BLOCK_BITS, RUN_TIME_FORMS, SCHEMES
from quantry.catalog.targets import Target
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.choices import Choice
from quantry.schemas.recipe import Form

_FIRST_OPSET: dict[Form, int] = {
    **dict.fromkeys(("static", *RUN_TIME_FORMS), 18),
    **dict.fromkeys(("int16", *BLOCK_BITS), 21),
}
# With fewer weights to an output, as in a depthwise Conv, a block is mostly padding.
_FEWEST_ROWS_FOR_BLOCKS = 32


def possible_forms(layer: Layer, target: Target, opset: int) -> list[Form]:
    is_product = layer.input is not None and not layer.window
    blocks = is_product or (
        target.block_operators is None
        and (layer.op == "Gather" or layer.weights[0].shape[0] >= _FEWEST_ROWS_FOR_BLOCKS)
    )
    return [
        form
        for form in layer.forms
        if form in target.forms
        and opset >= _FIRST_OPSET.get(form, 0)
        and (blocks or form not in BLOCK_BITS)
    ]


def open_forms(choice: Choice, possible: Collection[Form]) -> list[Form]:
    """Never empty: a layer that can take none of the scheme's forms falls back, at last to float."""
    wanted = [form for form in choice.forms if form in possible]
    if choice.scheme == "auto" and not choice.form and "fp16-folded" in possible:
        # Where weights can be unpacked at load, these are as large and only slower.
        wanted = [form for form in wanted if form not in ("int16", "fp16")]
    if wanted:
        return wanted
    fallbacks = () if choice.scheme == "float" else SCHEMES[choice.scheme].fallbacks
    return [next((form for form in fallbacks if form in possible), "float")]


def calibrated_bits(forms: Collection[Form]) -> int | None:
    return next((ACTIVATION_BITS[form] for form in forms if form in ACTIVATION_BITS), None)


def has_run_time(forms: Collection[Form]) -> bool:
    return any(form in RUN_TIME_FORMS for form in forms)


def without_calibrated(forms: Collection[Form]) -> list[Form]:
    return [form for form in forms if form not in ACTIVATION_BITS]
