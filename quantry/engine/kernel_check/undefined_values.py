"""Where a quantized model first computes NaN or infinity, which is no fault of a device."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from quantry.engine.float_lowering.rewriting import FLOAT
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, source
from quantry.engine.graph.quantized import label
from quantry.engine.kernel_check.isolated_layers import Tensors
from quantry.engine.kernel_check.layers import FusedLayer
from quantry.engine.tensors.arrays import Array

# The operators that are undefined for some finite numbers, or overflow on modest ones.
_PARTIAL = ("Log", "Sqrt", "Pow", "Div", "Reciprocal", "Exp", "Acos", "Asin", "Acosh", "Atanh")


def is_defined(layer: FusedLayer, tensors: Tensors) -> bool:
    """Whether ONNX says what the layer's result is, so that a device can get it wrong.

    It does not for a range that is found among NaN or infinite values, or for a quantized NaN.
    """

    def floats(value: ir.Value | None) -> Array:
        array = tensors.get(str(value.name)) if value else None
        return array if array is not None and array.dtype.kind == "f" else np.empty(0)

    dynamic = (node for node in layer.nodes if node.op_type.startswith("DynamicQuantize"))
    if not all(np.isfinite(floats(source(node))).all() for node in dynamic):
        return False
    quantizes = layer.last.op_type == "QuantizeLinear"
    return not (quantizes and any(np.isnan(floats(value)).any() for value in layer.node.inputs))


class DomainWatch:
    """Watches the operators that can leave their domain, in a model's float equivalent.

    `editor` edits the float equivalent, and `named` has its values by name.
    """

    def __init__(self, model: ir.Model, editor: Editor, named: Mapping[str, ir.Value]) -> None:
        self._totals: dict[ir.Node, tuple[ir.Value, ir.Value]] = {}
        for node in model.graph:
            result = named.get(str(node.outputs[0].name)) if is_op(node, *_PARTIAL) else None
            if result and (made := result.producer()):
                self._totals[node] = _total(editor, source(made)), _total(editor, result)

    @property
    def taps(self) -> list[ir.Value]:
        """The values that the float equivalent has to give."""
        return [value for pair in self._totals.values() for value in pair]

    def blame(
        self, layers: Sequence[FusedLayer], samples: Sequence[Tensors], infinity: bool
    ) -> str | None:
        """Say where NaN, or else with `infinity` that, first arises, and after which layer."""
        what, node = "NaN", self._first(np.isnan, samples)
        if node is None and infinity:
            what, node = "infinity", self._first(np.isinf, samples)
        if node is None:
            return None
        found = f"{node.op_type} {label(node)!r} gives {what}, through no fault of the device."
        if (layer := _nearest_before(node, layers)) is None:
            return found
        return (
            f"{found} Its input comes from the quantized layer {label(layer.node)!r}: if the "
            f"float model has no {what} there, keep that layer in float."
        )

    def _first(self, test: Callable[[float], bool], samples: Sequence[Tensors]) -> ir.Node | None:
        for node, totals in self._totals.items():
            for tensors in samples:
                before, after = (test(float(tensors[str(total.name)])) for total in totals)
                if after and not before:
                    return node
        return None


def _total(editor: Editor, value: ir.Value) -> ir.Value:
    """The sum of a tensor's sizes: one number that shows whether any is NaN or infinite."""
    name = value.name
    for op_type, attributes in (
        ("Cast", {"to": FLOAT}),
        ("Abs", {}),
        ("ReduceSum", {"keepdims": 0}),
    ):
        node = editor.node(op_type, [value], f"{name}_{op_type}", attributes)
        editor.model.graph.append(node)
        value = node.outputs[0]
    return value


def _nearest_before(node: ir.Node, layers: Sequence[FusedLayer]) -> FusedLayer | None:
    by_node = {layer.node: layer for layer in layers}
    pending, seen = deque([node]), {node}
    while pending:
        if (current := pending.popleft()) in by_node:
            return by_node[current]
        earlier = [each for each in current.predecessors() if each not in seen]
        pending.extend(earlier)
        seen.update(earlier)
    return None
