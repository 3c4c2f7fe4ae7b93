"""Tracing the queries, keys and values of attention back past the work that its kernel can do."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.dimensions import Dims
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, integers, made_by, scaling, source
from quantry.engine.graph.shapes import Shapes

_BY_HEAD = (0, 1, 2, 3)
_BY_TOKEN = (0, 2, 1, 3)


@dataclass(frozen=True)
class Heads:
    """Queries, keys or values as [batch, heads, length, width], and how they are computed.

    They are `gain * Transpose(value, order)`, turned by the node `rotary` if there is one.
    """

    value: ir.Value
    order: tuple[int, ...] = _BY_HEAD
    gain: float = 1.0
    rotary: ir.Node | None = None

    @property
    def is_by_token(self) -> bool:
        """Whether each token's heads lie side by side, as a linear layer gives them."""
        return self.order == _BY_TOKEN

    def dims(self, shapes: Shapes) -> Dims | None:
        own = shapes.dims(self.value)
        fits = own is not None and len(own) == len(self.order)
        return tuple(own[axis] for axis in self.order) if own and fits else None


def trace(heads: Heads, shapes: Shapes) -> Heads:
    """Follow the heads back through scalings and transpositions."""
    node = heads.value.producer()
    if found := scaling(node):
        return trace(replace(heads, value=found[0], gain=heads.gain * found[1]), shapes)
    if found_transpose := _transposition(heads.value, shapes):
        value, perm = found_transpose
        order = tuple(perm[axis] for axis in heads.order)
        return trace(replace(heads, value=value, order=order), shapes)
    return heads


def unrepeated(heads: Heads, shapes: Shapes) -> Heads:
    """Follow the heads back through the copies that grouped-query attention makes of each."""
    reshape = made_by(heads.value, "Reshape")
    expand = reshape and made_by(source(reshape), "Expand")
    unsqueeze = expand and made_by(source(expand), "Unsqueeze")
    if not (expand and unsqueeze) or heads.order != _BY_HEAD:
        return heads
    before, after = shapes.dims(source(unsqueeze)), heads.dims(shapes)
    copies = shapes.dims(expand.outputs[0])
    if not (before and after and copies) or integers(unsqueeze, "axes", 1) not in ([2], [-3]):
        return heads
    if len(before) != 4 or copies[:2] + copies[3:] != before:
        return heads
    if (before[0], *before[2:]) != (after[0], *after[2:]):
        return heads
    return trace(replace(heads, value=source(unsqueeze)), shapes)


def unturned(heads: Heads, shapes: Shapes) -> Heads:
    """Follow the heads back through a rotary embedding, which works in either layout."""
    node = made_by(heads.value, "RotaryEmbedding")
    if node is None or heads.order != _BY_HEAD:
        return heads
    return trace(replace(heads, value=source(node), rotary=node), shapes)


def by_token(editor: Editor, before: ir.Node, heads: Heads, dims: Dims) -> ir.Value:
    """Lay the heads out as [batch, length, heads * width], which usually undoes a Reshape."""
    count, width = int(dims[1]), int(dims[3])
    value = editor.add(before, "Reshape", [heads.value, np.array([0, 0, count * width], np.int64)])
    if heads.rotary is None:
        return value
    settings = {**heads.rotary.attributes, "num_heads": count}
    return editor.add(before, "RotaryEmbedding", [value, *heads.rotary.inputs[1:]], **settings)


def in_order(editor: Editor, before: ir.Node, heads: Heads) -> ir.Value:
    """Lay the heads out as [batch, heads, length, width]."""
    return editor.add(before, "Transpose", [heads.value], perm=list(heads.order))


def _transposition(value: ir.Value, shapes: Shapes) -> tuple[ir.Value, tuple[int, ...]] | None:
    if (node := made_by(value, "Transpose")) and (perm := attribute(node, "perm")):
        return source(node), tuple(perm)
    # The dynamo exporter swaps the last two axes with the others merged into one.
    outer = made_by(value, "Reshape")
    swap = outer and made_by(source(outer), "Transpose")
    inner = swap and made_by(source(swap), "Reshape")
    if not (swap and inner) or tuple(attribute(swap, "perm", ())) != (0, 2, 1):
        return None
    before, merged, after = (shapes.dims(v) for v in (source(inner), source(swap), value))
    if not (before and merged) or len(before) != 4 or merged[1:] != before[2:]:
        return None
    return (source(inner), (0, 1, 3, 2)) if after == (*before[:2], before[3], before[2]) else None
