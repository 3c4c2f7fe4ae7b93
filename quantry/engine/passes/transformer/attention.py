"""Recognising Softmax(scale * Q Kᵀ + mask) V as the Attention operator."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.dimensions import Dims
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    either_order,
    is_op,
    made_by,
    only_reader,
    scalar,
    scaling,
    source,
)
from quantry.engine.graph.shapes import Shapes, infer_shapes
from quantry.engine.passes.transformer.heads import (
    Heads,
    by_token,
    in_order,
    trace,
    unrepeated,
    unturned,
)
from quantry.engine.passes.transformer.masks import (
    HIDDEN,
    Masks,
    Term,
    can_combine,
    depends_on_data,
)


@dataclass(frozen=True)
class _Scores:
    matmul: ir.Node
    scale: float = 1.0
    terms: tuple[Term, ...] = ()


def fuse_attention(editor: Editor) -> None:
    """Replace each spelled-out attention by the Attention operator."""
    shapes, masks = infer_shapes(editor.model), Masks(editor)
    for softmax in editor.nodes("Softmax"):
        axes = len(shapes.dims(source(softmax)) or ())
        if axes not in (3, 4) or attribute(softmax, "axis", -1) not in (-1, axes - 1):
            continue
        scores, last = _scores(source(softmax)), _weighted_sum(softmax.outputs[0])
        if (
            scores
            and last
            and can_combine(scores.terms)
            and source(softmax).dtype == ir.DataType.FLOAT
        ):
            _fuse(editor, shapes, masks, scores, last, axes)


def _scores(value: ir.Value) -> _Scores | None:
    node = value.producer()
    if node is None or only_reader(value) is None:
        return None
    if is_op(node, "MatMul"):
        return _Scores(node) if _has_no_weight(node) else None
    if found := scaling(node):
        inner = _scores(found[0])
        return _Scores(inner.matmul, inner.scale * found[1]) if inner and not inner.terms else None
    options = [(data, Term(mask)) for data, mask in either_order(made_by(value, "Add"))]
    if is_op(node, "Where"):
        for kept in (1, 2):
            if (fill := scalar(node.inputs[3 - kept])) is not None and fill <= HIDDEN:
                options.append((source(node, kept), Term(source(node), fill, kept == 1)))
    for data, term in options:
        if inner := _scores(data):
            return _Scores(inner.matmul, inner.scale, (*inner.terms, term))
    return None


def _weighted_sum(weights: ir.Value) -> ir.Node | None:
    # PyTorch zeroes the rows that are masked with minus infinity throughout. So does the kernel.
    if len(weights.consumers()) == 2 and not weights.is_graph_output():
        for test in weights.consumers():
            where = only_reader(test.outputs[0], "Where") if is_op(test, "IsNaN") else None
            if where and scalar(where.inputs[1]) == 0 and where.inputs[2] is weights:
                return _weighted_sum(where.outputs[0])
    last = only_reader(weights, "MatMul")
    return last if last and source(last, 1) is not weights and _has_no_weight(last) else None


def _has_no_weight(matmul: ir.Node) -> bool:
    """Whether a MatMul is free to fuse: it has no weight, and did not come quantized."""
    operands = source(matmul), source(matmul, 1)
    return not any(v.const_value is not None or made_by(v, "DequantizeLinear") for v in operands)


def _fuse(
    editor: Editor, shapes: Shapes, masks: Masks, scores: _Scores, last: ir.Node, axes: int
) -> None:
    straight = tuple(range(axes))
    swapped = (*straight[:-2], axes - 1, axes - 2)
    operands = source(scores.matmul), source(scores.matmul, 1), source(last, 1)
    if any(len(shapes.dims(value) or ()) != axes for value in operands):
        return
    q, k, v = (
        trace(Heads(value, order), shapes)
        for value, order in zip(operands, (straight, swapped, straight), strict=True)
    )
    if not _compatible(q, k, v, scores, shapes):
        return
    fewer = unrepeated(k, shapes), unrepeated(v, shapes)
    if len({_dims(heads, shapes)[1] for heads in fewer}) == 1:
        k, v = fewer
    if axes == 4 and all(unturned(heads, shapes).is_by_token for heads in (q, k, v)):
        q, k, v = (unturned(heads, shapes) for heads in (q, k, v))
    scale = scores.scale * q.gain * k.gain
    if v.gain != 1 or scale <= 0:
        return

    q_dims, k_dims, v_dims = (_dims(heads, shapes) for heads in (q, k, v))
    flat = axes == 4 and all(heads.is_by_token for heads in (q, k, v))
    if flat:
        inputs = [by_token(editor, last, heads, _dims(heads, shapes)) for heads in (q, k, v)]
    else:
        inputs = [in_order(editor, last, heads) for heads in (q, k, v)]
    if scores.terms:
        drop_keys = flat and _is_padding(scores.terms, shapes)
        lengths = q_dims[2], k_dims[2]
        mask = masks.build(
            last, scores.terms, (inputs[0], inputs[1]), lengths, axes == 4, drop_keys
        )
        if mask.keys is not None:
            inputs[1:] = [editor.add(last, "Gather", [x, mask.keys], axis=1) for x in inputs[1:]]
        inputs.append(mask.value)

    counts = {"q_num_heads": q_dims[1], "kv_num_heads": k_dims[1]} if flat or axes == 3 else {}
    if flat:
        result = editor.add(last, "Attention", inputs, scale=scale, **counts)
        shape = np.array([0, 0, q_dims[1], v_dims[3]], np.int64)
        split = editor.add(last, "Reshape", [result, shape])
        editor.rewrite(last, "Transpose", [split], perm=[0, 2, 1, 3])
    else:
        editor.rewrite(last, "Attention", inputs, scale=scale, **counts)


def _dims(heads: Heads, shapes: Shapes) -> Dims:
    """Get the sizes as [batch, heads, length, width], with one head where there is no such axis."""
    dims = heads.dims(shapes) or ()
    return (dims[0], 1, *dims[1:]) if len(dims) == 3 else dims


def _compatible(q: Heads, k: Heads, v: Heads, scores: _Scores, shapes: Shapes) -> bool:
    """Whether the operands fit Attention, which broadcasts less than MatMul and Add do."""
    sizes = [_dims(heads, shapes) for heads in (q, k, v)]
    if any(len(d) != 4 or isinstance(d[1], str) or isinstance(d[3], str) for d in sizes):
        return False
    if len({dims[:2] for dims in sizes}) > 1:
        return False
    full = shapes.dims(scores.matmul.outputs[0]) or ()
    for term in scores.terms:
        own = shapes.dims(term.value)
        if own is None or len(own) > len(full):
            return False
        if any(size == 1 != given for size, given in zip(full[::-1], own[::-1], strict=False)):
            return False
    return True


def _is_padding(terms: tuple[Term, ...], shapes: Shapes) -> bool:
    """Whether the mask hides keys by the input's values, and alike for all heads.

    A bias for each head differs from layer to layer, and searching each would cost too much.
    """
    for_all_heads = all((shapes.dims(term.value) or ())[-3:-2] in ((), (1,)) for term in terms)
    return for_all_heads and depends_on_data(terms)
