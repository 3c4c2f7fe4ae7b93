"""The attention operators of com.microsoft, which hold the Q, K and V weights or their biases."""

import onnx_ir as ir

from quantry.engine.graph.inspect import attribute, constant
from quantry.engine.passes.unfuse.expansion import Expansion, Results, float32, int64

_MASK_FILL = -10000.0
"""What the operator adds to a hidden key's score, unless `mask_filter_value` says otherwise."""
_LOWEST = -3.4028234663852886e38
"""The lowest float32, which the operator writes over the score of a key in the future."""
_BY_HEAD = [0, 2, 1, 3]


def attention(new: Expansion) -> Results:
    """Expand Attention into one matmul for Q, K and V, and attention spelled out."""
    node = new.node
    x, weight, bias, mask, past, score_bias = new.inputs(6)
    dims = new.shapes.dims(weight)
    if attribute(node, "do_rotary") or attribute(node, "past_present_share_buffer"):
        return None
    if not dims or not isinstance(dims[-1], int) or (mask and new.rank(mask) not in (1, 2, 3)):
        return None
    heads = attribute(node, "num_heads")
    widths = attribute(node, "qkv_hidden_sizes") or [dims[-1] // 3] * 3
    projected = new.plus(new.main("MatMul", x, weight), bias)
    parts = new.add_several("Split", 3, projected, int64(widths), axis=2)
    q, k, v = (
        new.add("Transpose", new.add("Reshape", part, int64([0, 0, heads, width])), perm=_BY_HEAD)
        for part, width in zip(parts, (width // heads for width in widths), strict=True)
    )
    if past:
        k, v = (
            new.add("Concat", new.add("Gather", past, int64(index)), latest, axis=2)
            for index, latest in enumerate((k, v))
        )
    scale = attribute(node, "scale") or (widths[0] // heads) ** -0.5
    scores = new.add("MatMul", q, new.add("Transpose", k, perm=[0, 1, 3, 2]))
    scaled = new.plus(new.add("Mul", scores, float32(scale)), score_bias)
    # The lengths are read off the input, so that all layers of a model can share one mask.
    queries = new.size(x, 1)
    keys = new.add("Add", queries, new.size(past, 3)) if past else queries
    masked = new.plus(scaled, _additive_mask(new, mask, queries, keys))
    mixed = new.add("MatMul", new.add("Softmax", masked, axis=-1), v)
    merged = new.add("Transpose", mixed, perm=_BY_HEAD)
    present = new.add("Concat", *(new.add("Unsqueeze", one, int64([0])) for one in (k, v)), axis=0)
    return [new.add("Reshape", merged, int64([0, 0, widths[2]])), present]


def _additive_mask(
    new: Expansion, mask: ir.Value | None, queries: ir.Value, keys: ir.Value
) -> ir.Value | None:
    """Compute what the operator's mask and `unidirectional` add to the scores."""
    added, places = None, new.count_to(keys)
    if mask:
        fill = float32(attribute(new.node, "mask_filter_value", _MASK_FILL))
        added = new.add("Where", _visible(new, mask, places), float32(0), fill)
    if attribute(new.node, "unidirectional"):
        own = new.add("Range", new.add("Sub", keys, queries), keys, int64(1))
        earlier = new.add("LessOrEqual", places, new.add("Unsqueeze", own, int64([1])))
        added = new.add("Where", earlier, added or float32(0), float32(_LOWEST))
    return added


def _visible(new: Expansion, mask: ir.Value, places: ir.Value) -> ir.Value:
    """Compute which keys may be seen, as [batch, 1, queries or 1, keys]."""
    rank, whole = new.rank(mask), new.add("Cast", mask, to=ir.DataType.INT64)
    if rank != 1:
        axes = [1, 2] if rank == 2 else [1]
        return new.add("Unsqueeze", new.add("Greater", whole, int64(0)), int64(axes))
    # A vector holds each sequence's end, and may go on with each one's start.
    batch = new.add("Shape", new.inputs(1)[0], end=1)
    padded = new.add("Concat", whole, new.add("Expand", int64(0), batch), axis=0)
    ends = new.add("Slice", padded, int64([0]), batch)
    starts = new.add("Slice", padded, batch, new.add("Add", batch, batch))
    ends, starts = (new.add("Unsqueeze", one, int64([1, 2, 3])) for one in (ends, starts))
    return new.add("And", new.add("Less", places, ends), new.add("GreaterOrEqual", places, starts))


def multi_head_attention(new: Expansion) -> Results:
    """Move the bias out of MultiHeadAttention, back to the three matmuls before it."""
    inputs = new.inputs(max(4, len(new.node.inputs)))
    bias, dims = constant(inputs[3]), new.shapes.dims(inputs[0])
    if bias is None or not dims or any(new.rank(value) != 3 for value in inputs[:3]):
        return None
    if not isinstance(width := dims[2], int):
        return None
    biases = bias[:width], bias[width : 2 * width], bias[2 * width :]
    biased = [new.add("Add", value, part) for value, part in zip(inputs, biases, strict=False)]
    results = new.add_several(
        "com.microsoft.MultiHeadAttention",
        len(new.node.outputs),
        *biased,
        None,
        *inputs[4:],
        **new.node.attributes,
    )
    new.heir = results[0].producer()
    for old, result in zip(new.node.outputs, results, strict=True):
        result.name = old.name and result.name  # An output that is left out stays so.
    return results
