"""The output shapes of ONNX Runtime's own operators, whose inference Python cannot call."""

from collections.abc import Sequence

import onnx_ir as ir

from quantry.engine.graph.dimensions import Dim, Dims
from quantry.engine.graph.inspect import attribute

_SKIP_NORMS = frozenset({"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"})
_SHAPE_KEEPING = _SKIP_NORMS | frozenset(
    {"BiasGelu", "FastGelu", "Gelu", "QuickGelu", "RotaryEmbedding", "MoE", "QMoE"}
    | {"DequantizeLinear", "QuantizeLinear", "LayerNormalization", "SimplifiedLayerNormalization"}
    | {"BiasAdd", "GroupNorm", "SkipGroupNorm", "Inverse", "Trilu"}
)


def runtime_output_shape(
    node: ir.Node, index: int, shapes: Sequence[Dims | None]
) -> Sequence[Dim | None] | None:
    """Work out the shape of one of a node's outputs from those of its inputs, if it is known."""
    first, second, third = (*shapes, None, None, None)[:3]
    if index == 3 and node.op_type in _SKIP_NORMS:  # the sum before the norm
        return first
    if index > 0 or first is None:
        return None
    if node.op_type in _SHAPE_KEEPING:
        return first
    match node.op_type if node.domain == "com.microsoft" else "":
        case "Attention" | "QAttention":
            return *first[:2], None
        case "MultiHeadAttention":
            return *first[:2], third[2] if third and len(third) == 3 else None
        case "GroupQueryAttention":  # With no keys of its own, the first input holds Q, K and V.
            return *first[:2], first[-1] if second else None
        case "MatMulNBits" | "MatMulBnb4":
            return *first[:-1], attribute(node, "N")
        case "DynamicQuantizeMatMul" | "MatMulIntegerToFloat" if second and len(second) == 2:
            return *first[:-1], second[1]
    return None
