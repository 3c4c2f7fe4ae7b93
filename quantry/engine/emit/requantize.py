"""Removing requantizations: a DequantizeLinear followed by a QuantizeLinear.

No rule changes the range that a value is clipped to. Some skip a rounding, which can move a result
by a step, towards the float model's. Operators keep their DequantizeLinear before and their
QuantizeLinear after, so what a runtime fused before it still fuses.
"""

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import REARRANGING
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    clamp_bounds,
    constant,
    is_op,
    made_by,
    only_reader,
    operand,
    source,
)
from quantry.engine.graph.quant_params import QuantParams, dequantized, params_of, quantized

_Q, _DQ = "QuantizeLinear", "DequantizeLinear"
_MOVERS = (*REARRANGING, "Slice")
_ARITHMETIC = ("Add", "AveragePool", "Conv", "Gemm", "GlobalAveragePool", "MatMul", "Mul", "Sub")
"""Their integer kernels take any scale on each input and on the output."""


def remove_requantizations(model: ir.Model) -> None:
    """Apply the rules, in every subgraph, until none has anything left to do."""
    editor = Editor(model)
    rules = (_fold_constant, _drop_clamp, _drop_equal, _merge_with_earlier, _absorb, _sink)
    changed = True
    while changed:
        changed = False
        for rule in rules:
            for node in editor.nodes(_Q):
                changed |= rule(editor, node)


def _fold_constant(editor: Editor, quantize: ir.Node) -> bool:
    """Q(constant) and Q(DQ(constant)) are constants."""
    dequantize = made_by(source(quantize), _DQ)
    array = dequantized(dequantize) if dequantize else constant(source(quantize))
    result = quantize.outputs[0]
    if array is None or (integers := quantized(quantize, array)) is None:
        return False
    editor.replace(result, editor.constant(integers, f"{result.name}_folded"))
    return True


def _drop_clamp(editor: Editor, quantize: ir.Node) -> bool:
    """A Relu or a Clip does nothing where the range before it or after it clips as much."""
    params, clamp = params_of(quantize), made_by(source(quantize), "Relu", "Clip")
    if params is None or clamp is None or (bounds := clamp_bounds(clamp)) is None:
        return False
    before = params_of(made_by(source(clamp), _DQ))
    low, high = _common(params, before or params)
    if low < bounds[0] - params.scale / 4 or high > bounds[1] + params.scale / 4:
        return False
    editor.set_input(quantize, 0, source(clamp))
    return True


def _drop_equal(editor: Editor, quantize: ir.Node) -> bool:
    """Q(DQ(x)) is x when both have the same parameters."""
    dequantize = made_by(source(quantize), _DQ)
    if dequantize is None or not _same_parameters(dequantize, quantize):
        return False
    editor.replace(quantize.outputs[0], source(dequantize))
    return True


def _merge_with_earlier(editor: Editor, quantize: ir.Node) -> bool:
    """Q2(DQ1(Q1(x))) is Q2(x): two rescales become one, or the arithmetic that makes x takes it."""
    dequantize = made_by(source(quantize), _DQ)
    earlier = dequantize and made_by(source(dequantize), _Q)
    last, middle = params_of(quantize), params_of(dequantize)
    if not (dequantize and earlier and last and middle) or middle != params_of(earlier):
        return False
    x = source(earlier)
    first = params_of(made_by(x, _DQ))
    if not middle.covers(*_common(last, first or last)):
        return False
    if first is None:
        # A fused kernel has one quantized output, of the same type as its inputs.
        alone = only_reader(earlier.outputs[0]) and only_reader(dequantize.outputs[0])
        if not (alone and made_by(x, *_ARITHMETIC) and last.dtype == middle.dtype):
            return False
    editor.set_input(quantize, 0, x)
    return True


def _absorb(editor: Editor, quantize: ir.Node) -> bool:
    """Arithmetic that reads DQ2(Q2(DQ1(x))) can read DQ1(x), if Q2 clips nothing."""
    dequantize = made_by(source(quantize), _DQ)
    before, after = params_of(dequantize), params_of(quantize)
    if not (dequantize and before and after) or before.dtype != after.dtype:
        return False
    if not after.covers(*before.range):
        return False
    for again in quantize.outputs[0].consumers():
        result = again.outputs[0]
        if not is_op(again, _DQ) or params_of(again) != after or result.is_graph_output():
            continue
        if all(_takes_any_scale(reader) for reader in result.consumers()):
            editor.rewrite(again, _DQ, dequantize.inputs)
            return True
    return False


def _sink(editor: Editor, quantize: ir.Node) -> bool:
    """Move(Rescale(x)) becomes Rescale(Move(x)), on integers or between a DQ and a Q."""
    dequantize = made_by(source(quantize), _DQ)
    before, after, reader = (
        params_of(dequantize),
        params_of(quantize),
        only_reader(quantize.outputs[0]),
    )
    if not (dequantize and before and after and reader):
        return False
    if is_op(reader, *_MOVERS) and source(reader) is quantize.outputs[0]:
        inputs = [source(dequantize), *reader.inputs[1:]]
        moved = editor.add(reader, reader.op_type, inputs, **reader.attributes)
        real = editor.add(reader, _DQ, [moved, *before.operands()])
        editor.rewrite(reader, _Q, [real, *after.operands()])
        if mover := moved.producer():
            mover.name, reader.name = reader.name, mover.name
        return True

    mover = only_reader(reader.outputs[0], *_MOVERS) if is_op(reader, _DQ) else None
    last = mover and only_reader(mover.outputs[0], _Q)
    if not (mover and last) or not after == params_of(reader) == params_of(last):
        return False
    editor.rewrite(reader, _DQ, dequantize.inputs)
    integers = editor.add(last, _Q, [mover.outputs[0], *before.operands()])
    editor.set_input(last, 0, editor.add(last, _DQ, [integers, *before.operands()]))
    return True


def _takes_any_scale(node: ir.Node) -> bool:
    """An integer bias is stored at the scale of the layer's input, which then cannot change."""
    return is_op(node, *_ARITHMETIC) and not made_by(operand(node, 2), _DQ)


def _same_parameters(dequantize: ir.Node, quantize: ir.Node) -> bool:
    if (params := params_of(quantize)) is not None:
        return params == params_of(dequantize)
    # A scale for each channel, or one computed as the model runs. Zero points give the type.
    layout = all(
        attribute(dequantize, name, default) == attribute(quantize, name, default)
        for name, default in (("axis", 1), ("block_size", 0))
    )
    return layout and all(_equal(operand(dequantize, i), operand(quantize, i)) for i in (1, 2))


def _equal(one: ir.Value | None, other: ir.Value | None) -> bool:
    a, b = constant(one), constant(other)
    if a is None or b is None:
        return one is not None and one is other
    return a.dtype == b.dtype and np.array_equal(a, b)


def _common(one: QuantParams, other: QuantParams) -> tuple[float, float]:
    lows, highs = zip(one.range, other.range, strict=True)
    return max(lows), min(highs)
