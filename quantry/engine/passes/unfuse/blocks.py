"""The embeddings, norms and activations that ONNX Runtime's transformer optimizer writes."""

import onnx_ir as ir

from quantry.engine.graph.inspect import attribute
from quantry.engine.passes.unfuse.expansion import Expansion, Results, float32, int64

# The defaults in the operators' schemas.
_FUSED_EPSILON, _SIMPLIFIED_EPSILON = 1e-12, 1e-5


def embed_layer_norm(new: Expansion) -> Results:
    """Expand EmbedLayerNormalization: three table look-ups, a norm and the mask's lengths."""
    ids, kinds, words, places, segments, gain, offset, mask, positions = new.inputs(9)
    positions = positions or new.count_to(new.size(ids, 1))
    total = new.plus(new.main("Gather", words, ids), new.add("Gather", places, positions))
    total = new.plus(total, kinds and new.add("Gather", segments, kinds))
    epsilon = attribute(new.node, "epsilon", _FUSED_EPSILON)
    normal = new.add("LayerNormalization", total, gain, offset, axis=-1, epsilon=epsilon)
    # The runtime counts the mask's ones. With no mask it gives zeros, and no id is -1.
    whole = new.add("Cast", mask or ids, to=ir.DataType.INT64)
    ones = new.add("Cast", new.add("Equal", whole, int64(1 if mask else -1)), to=ir.DataType.INT32)
    return [normal, new.add("ReduceSum", ones, int64([1]), keepdims=0), total]


def skip_layer_norm(new: Expansion) -> Results:
    """Expand SkipLayerNormalization, the layer normalisation of x + bias + skip."""
    x, skip, gain, offset, bias = new.inputs(5)
    total = new.plus(new.plus(x, bias), skip)
    epsilon = attribute(new.node, "epsilon", _FUSED_EPSILON)
    normal = new.main("LayerNormalization", total, gain, offset, axis=-1, epsilon=epsilon)
    return [normal, None, None, total]


def skip_simplified_layer_norm(new: Expansion) -> Results:
    """Expand SkipSimplifiedLayerNormalization, the RMS normalisation of x + bias + skip."""
    x, skip, gain, bias = new.inputs(4)
    total = new.plus(new.plus(x, bias), skip)
    return [_rms_norm(new, total, gain, [-1], _FUSED_EPSILON), None, None, total]


def simplified_layer_norm(new: Expansion) -> Results:
    """Expand SimplifiedLayerNormalization, an RMS normalisation over the axes from `axis` on."""
    (x, gain), axis = new.inputs(2), attribute(new.node, "axis", -1)
    if axis >= 0:
        if (rank := new.rank(x)) is None:
            return None
        axis -= rank
    return [_rms_norm(new, x, gain, list(range(axis, 0)), _SIMPLIFIED_EPSILON)]


def _rms_norm(
    new: Expansion, x: ir.Value | None, gain: ir.Value | None, axes: list[int], epsilon: float
) -> ir.Value:
    mean = new.add("ReduceMean", new.add("Mul", x, x), int64(axes))
    root = new.add("Sqrt", new.add("Add", mean, float32(attribute(new.node, "epsilon", epsilon))))
    return new.main("Mul", new.add("Div", x, root), gain)


def bias_gelu(new: Expansion) -> Results:
    """Expand BiasGelu or FastGelu, so that the bias goes back to the matmul before it."""
    approximate = "tanh" if new.node.op_type == "FastGelu" else "none"
    return [new.main("Gelu", new.plus(*new.inputs(2)), approximate=approximate)]
