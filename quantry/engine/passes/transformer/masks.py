"""Attention masks of any spelling, as the one additive tensor that the fused operator takes."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.dimensions import Dim
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op
from quantry.engine.tensors.arrays import FILLER

HIDDEN = -9000.0
"""A score this far below another has a weight of exactly zero. It leaves room for the scores
themselves under BERT's mask of -10,000."""
_LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Term:
    """One masking step: `scores + value`, or a Where on `value` between the scores and `fill`."""

    value: ir.Value
    fill: float | None = None
    true_keeps: bool = True


@dataclass(frozen=True)
class Mask:
    """An additive mask of [batch or 1, heads or 1, queries, keys], and which keys it keeps."""

    value: ir.Value
    keys: ir.Value | None


def can_combine(terms: tuple[Term, ...]) -> bool:
    """Whether the terms can be summed. A mild fill cannot: it would tie otherwise with another."""
    return len(terms) < 2 or all(term.fill is None or term.fill < -FILLER for term in terms)


def depends_on_data(terms: tuple[Term, ...]) -> bool:
    """Whether the mask follows from an input's elements, as padding does, or only from sizes."""
    pending, seen = [term.value for term in terms], set()
    while pending:
        value = pending.pop()
        if value.is_graph_input():
            return True
        if (node := value.producer()) and node not in seen and not is_op(node, "Shape", "Size"):
            seen.add(node)
            pending += [operand for operand in node.inputs if operand is not None]
    return False


class Masks:
    """Builds each mask once, for all the layers that share it."""

    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._built: dict[Hashable, Mask] = {}

    def build(
        self,
        before: ir.Node,
        terms: tuple[Term, ...],
        operands: tuple[ir.Value, ir.Value],
        lengths: tuple[Dim, Dim],
        has_heads: bool,
        drop_keys: bool,
    ) -> Mask:
        """Combine the terms into a mask. `operands` are queries and keys, lengths on axis -2."""
        key = id(before.graph), terms, lengths, has_heads, drop_keys
        if key not in self._built:
            add = self._editor.add
            sizes = [add(before, "Shape", [value], start=-2, end=-1) for value in operands]
            leading = np.ones(1 + has_heads, np.int64)
            shape = add(before, "Concat", [leading, *sizes], axis=0)
            mask = add(before, "Expand", [self._additive(before, terms), shape])
            if not has_heads:
                mask = add(before, "Unsqueeze", [mask, np.array([1], np.int64)])
            keys = self._visible_keys(before, mask) if drop_keys else None
            if keys is not None:
                mask = add(before, "Gather", [mask, keys], axis=3)
            self._built[key] = Mask(mask, keys)
        return self._built[key]

    def _additive(self, before: ir.Node, terms: tuple[Term, ...]) -> ir.Value:
        add, total = self._editor.add, None
        for term in terms:
            if term.fill is None:
                total = term.value if total is None else add(before, "Add", [total, term.value])
            else:
                fill = np.array(term.fill if term.fill < -FILLER else _LOWEST, np.float32)
                choices = [total or np.zeros((), np.float32), fill][:: 1 if term.true_keeps else -1]
                total = add(before, "Where", [term.value, *choices])
        # The kernel gives zeros for a row that holds only the lowest float; Softmax, an average.
        lowest = add(before, "Equal", [total, np.array(_LOWEST)])
        return add(before, "Where", [lowest, np.array(np.nextafter(_LOWEST, 0)), total])

    def _visible_keys(self, before: ir.Node, mask: ir.Value) -> ir.Value:
        """The keys that some query sees.

        Leaving out the others is exact and saves more than their share of the work, for a masked
        score's exponential is a subnormal number, which processors are slow to handle.
        """
        add = self._editor.add
        best = add(before, "ReduceMax", [mask, np.array([3], np.int64)])
        limit = add(before, "Add", [best, np.array(HIDDEN, np.float32)])
        hidden = add(before, "Cast", [add(before, "Less", [mask, limit])], to=ir.DataType.FLOAT)
        everywhere = add(before, "ReduceMin", [hidden, np.array([0, 1, 2], np.int64)], keepdims=0)
        visible = add(before, "Equal", [everywhere, np.zeros((), np.float32)])
        return add(before, "Reshape", [add(before, "NonZero", [visible]), np.array([-1], np.int64)])
