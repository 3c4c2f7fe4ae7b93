"""Folding a scaling and a shift into the Convs after: W (s x + t) + b = (W s) x + (W t + b).

A padded border would miss its share of W t. There only the scale is folded: s (x + t / s).
"""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, constant, is_op, operand, source
from quantry.engine.passes.affine import STEPS, AffineChain, ChannelAxis, image_chains
from quantry.engine.tensors.arrays import Array

_LARGEST_SHIFT = 1e3
"""The largest t / s that is added to x. It is a judgement: a shift of this size costs values near 1
three of float32's seven digits."""


def fold_before_convolutions(editor: Editor) -> None:
    """Fold constant arithmetic into the Convs that read it, or else shorten it."""
    for chain, channels in image_chains(editor.nodes(*STEPS)):
        readers = chain.end.consumers()
        if chain.end.is_graph_output() or not all(_can_absorb(n, chain.end) for n in readers):
            _merge(editor, chain, channels)
        elif not chain.shift.any() or not any(map(is_padded, readers)):
            for conv in readers:
                _absorb(editor, conv, chain.scale, chain.shift)
            editor.replace(chain.end, chain.start)
        elif (np.abs(chain.shift) < _LARGEST_SHIFT * np.abs(chain.scale)).all():
            for conv in readers:
                _absorb(editor, conv, chain.scale, np.zeros(channels.count))
            shift = channels.operand(chain.shift / chain.scale)
            editor.rewrite(chain.nodes[-1], "Add", [chain.start, shift])
        else:
            _merge(editor, chain, channels)


def is_padded(conv: ir.Node) -> bool:
    """Whether a Conv's window reaches past the border of its input."""
    if attribute(conv, "auto_pad", "NOTSET").startswith("SAME"):
        shape = source(conv, 1).shape
        return shape is None or any(size != 1 for size in shape[2:])
    return any(attribute(conv, "pads", ()))


def _can_absorb(node: ir.Node, value: ir.Value) -> bool:
    fixed = all(v is None or v.const_value is not None for v in node.inputs[1:])
    return is_op(node, "Conv") and node.inputs[0] is value and fixed


def _absorb(editor: Editor, conv: ir.Node, scale: Array, shift: Array) -> None:
    weight, groups = np.asarray(constant(conv.inputs[1])), attribute(conv, "group", 1)
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    if shift.any():
        gained = np.einsum("goik,gi->go", grouped, shift.reshape(groups, -1)).reshape(-1)
        bias = constant(operand(conv, 2))
        editor.set_input(conv, 2, (gained if bias is None else gained + bias).astype(np.float32))
    if (scale != 1).any():
        scaled = grouped * scale.astype(np.float32).reshape(groups, 1, -1, 1)
        editor.set_input(conv, 1, scaled.reshape(weight.shape))


def _merge(editor: Editor, chain: AffineChain, channels: ChannelAxis) -> None:
    """Shorten a chain that no layer can absorb to one Mul and one Add at most."""
    scales, shifts = bool((chain.scale != 1).any()), bool(chain.shift.any())
    if len(chain.nodes) <= scales + shifts:
        return
    last, scale, shift = chain.nodes[-1], *map(channels.operand, (chain.scale, chain.shift))
    if scales and shifts:
        editor.rewrite(last, "Add", [editor.add(last, "Mul", [chain.start, scale]), shift])
    elif scales or shifts:
        editor.rewrite(last, "Mul" if scales else "Add", [chain.start, scale if scales else shift])
    else:
        editor.replace(chain.end, chain.start)
