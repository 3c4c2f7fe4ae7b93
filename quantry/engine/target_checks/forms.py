"""Which form each node of a finished model shows, and whether its target has that form."""

from collections.abc import Iterator

import onnx_ir as ir

from quantry.catalog.forms import DYNAMIC_FORMS, Form, Numbers, forms_where
from quantry.catalog.operators import REARRANGING
from quantry.catalog.targets import Target
from quantry.engine.graph.quantized import WEIGHTED, constant, parameters

_INTEGER_OPERATORS = {
    *("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM"),
    *("MatMulInteger", "MatMulIntegerToFloat", "ConvInteger"),
}
_BLOCK_OPERATORS = {"MatMulNBits": "MatMul", "GatherBlockQuantized": "Gather"}
_PASSES_WEIGHTS_ON = {"Cast", *REARRANGING}

HALF_ARITHMETIC = forms_where(lambda row: row.activations == Numbers("float", 16))
"""The forms that compute in float16."""


def form_rules(node: ir.Node, target: Target) -> Iterator[str]:
    """Say how a node's form breaks the target's rules, in a phrase for each rule."""
    if (shown := _form(node)) and target.forms.isdisjoint(shown[1]):
        yield f"{shown[0]}, which the target cannot run"
    if node.op_type.startswith("QLinear") and not target.contrib:
        yield "an integer operator, where the target takes only QuantizeLinear and DequantizeLinear"
    if size := _block_size(node):
        if size not in target.block_sizes:
            yield f"blocks of another size than {' or '.join(map(str, sorted(target.block_sizes)))}"
        allowed = {"Gemm", "MatMul"} if target.blocks_for_matmuls_only else None
        if allowed is not None and not _readers(node) <= allowed:
            yield f"weights in blocks for another operator than {' or '.join(sorted(allowed))}"


def _form(node: ir.Node) -> tuple[str, tuple[Form, ...]] | None:
    """What the node is, and the forms of which the target needs one. None if it needs no form."""
    if node.op_type in _INTEGER_OPERATORS:
        return "integer arithmetic with a range taken at run time", DYNAMIC_FORMS
    if _block_size(node):
        weights = Numbers("int", _bits(node), "block")
        forms = forms_where(lambda row: row.weights == weights)
        return f"{weights.bits}-bit weights in blocks", forms
    if node.op_type == "QuantizeLinear" and constant(node.inputs[0]) is None:
        bits, dtype = _bits(node), parameters(node).dtype
        if dtype and dtype.is_floating_point():
            return f"{bits}-bit floats", forms_where(
                lambda row: row.family == "float8" and bits == 8
            )
        forms = forms_where(lambda row: row.family == "static" and row.activations.bits == bits)
        if forms and constant(node.inputs[1]) is None:
            return "a scale computed at run time", DYNAMIC_FORMS
        return f"{bits}-bit activations", forms
    if node.op_type in WEIGHTED and node.outputs[0].dtype == ir.DataType.FLOAT16:
        return "float16 arithmetic", HALF_ARITHMETIC
    return None


def _bits(node: ir.Node) -> int:
    if node.op_type in _BLOCK_OPERATORS:
        return node.attributes.get_int("bits", 4)
    dtype = parameters(node).dtype
    return dtype.bitwidth if dtype else 8


def _block_size(node: ir.Node) -> int:
    if node.op_type == "GatherBlockQuantized":
        return node.attributes.get_int("block_size", 128)
    if node.op_type in ("MatMulNBits", "DequantizeLinear"):
        return node.attributes.get_int("block_size", 0)
    return 0


def _readers(node: ir.Node) -> set[str]:
    """The operators that compute with a node's weights."""
    if node.op_type in _BLOCK_OPERATORS:
        return {_BLOCK_OPERATORS[node.op_type]}
    found = set()
    for reader in node.outputs[0].consumers():
        found |= _readers(reader) if reader.op_type in _PASSES_WEIGHTS_ON else {reader.op_type}
    return found
