"""The forms that are open to a layer, given the layer, the target and the recipe."""

from collections.abc import Collection, Mapping, Sequence

from quantry.catalog.forms import BLOCK_FORMS, FORMS, INTEGER_FORMS, STATIC_FORMS, Form
from quantry.catalog.schemes import SCHEMES
from quantry.catalog.targets import Target
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.choices import Choice

Options = Mapping[Layer, Sequence[Form]]
"""The forms that each layer may take, in the graph's order."""

_FIRST_OPSET: dict[Form, int] = {
    **dict.fromkeys(INTEGER_FORMS, 18),
    **dict.fromkeys(("int16", *BLOCK_FORMS), 21),
}
# With fewer weights to an output, as in a depthwise Conv, a block is mostly padding.
_FEWEST_ROWS_FOR_BLOCKS = 32
# A product has a kernel for blocks, so it takes them unless the padding outweighs its floats.
_FEWEST_ROWS_OF_A_PRODUCT = 8


def possible_forms(layer: Layer, choice: Choice, target: Target, opset: int) -> list[Form]:
    if layer.op in target.float_weights:
        return ["float"]
    barred: list[Form] = [] if _takes_blocks(layer, choice, target) else list(BLOCK_FORMS)
    if layer.op in target.float_operators:
        barred += STATIC_FORMS
    return [
        form
        for form in layer.forms
        if form in target.forms and form not in barred and opset >= _FIRST_OPSET.get(form, 0)
    ]


def _takes_blocks(layer: Layer, choice: Choice, target: Target) -> bool:
    rows = [weight.shape[0] for weight in layer.weights]
    if target.whole_blocks and any(count % choice.block_size for count in rows):
        return False
    if layer.is_matmul:
        return min(rows) >= _FEWEST_ROWS_OF_A_PRODUCT
    enough = layer.op == "Gather" or min(rows) >= _FEWEST_ROWS_FOR_BLOCKS
    return enough and not target.blocks_for_matmuls_only


def open_forms(choice: Choice, possible: Collection[Form]) -> list[Form]:
    """Never empty: a layer that can take none of the scheme's forms falls back, down to float."""
    wanted = [form for form in choice.forms if form in possible]
    if choice.scheme == "auto" and not choice.form and "fp16-folded" in possible:
        # Where weights can be unpacked at load, these are as large and only slower.
        wanted = [form for form in wanted if form not in ("int16", "fp16")]
    if wanted:
        return wanted
    fallbacks = () if choice.scheme == "float" else SCHEMES[choice.scheme].fallbacks
    return [next((form for form in fallbacks if form in possible), "float")]


def calibrated_bits(forms: Collection[Form]) -> int | None:
    return next((FORMS[form].activations.bits for form in forms if form in STATIC_FORMS), None)


def without_calibrated(forms: Collection[Form]) -> list[Form]:
    return [form for form in forms if form not in STATIC_FORMS]
