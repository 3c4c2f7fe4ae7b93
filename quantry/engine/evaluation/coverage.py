"""What samples never exercised: branches that did not run, and inputs that never varied."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.taps import Taps, visible_values
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.editor import Editor
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class ConstantInput:
    """An input that had the same value in every sample."""

    name: str
    value: Array

    @property
    def is_silent(self) -> bool:
        """Whether it held no values or only zeros, as a cache or a state does at the first step."""
        return not self.value.any()


def constant_inputs(samples: Samples) -> list[ConstantInput]:
    """The float inputs that never varied. Integers that never vary are masks and settings."""
    if not samples:
        return []
    same = {name: array for name, array in samples[0].feed.items() if array.dtype.kind == "f"}
    for index in range(1, len(samples)):
        if not same:
            break
        feed = samples[index].feed
        same = {name: array for name, array in same.items() if _alike(array, feed[name])}
    found = [ConstantInput(name, array) for name, array in same.items()]
    return found if len(samples) > 1 else [one for one in found if one.is_silent]


def _alike(first: Array, second: Array) -> bool:
    """A silent cache is silent at any length."""
    return np.array_equal(first, second) or not (first.any() or second.any())


def unreached_nodes(
    model: ir.Model, names: Collection[str], samples: Samples, context: Context
) -> list[str]:
    """Those of the named nodes that lie in a branch or a loop which no sample entered."""
    inner = [n for n in model.graph.all_nodes() if n.name in names and n.graph is not model.graph]
    if not inner or not samples:
        return []
    editor, markers = Editor(model.clone()), dict[str, list[str]]()
    for body in list(editor.model.graph.subgraphs()):
        if nodes := [node for node in body if node.name in names]:
            marker = editor.add(nodes[0], "Identity", [np.zeros(1, np.float32)])
            marker.type = ir.TensorType(ir.DataType.FLOAT)
            markers[str(marker.name)] = [str(node.name) for node in nodes]
    # A Scan's body cannot be watched, and always runs.
    waiting = markers.keys() & {value.name for value in visible_values(editor.model.graph)}
    taps = Taps(editor.model, waiting, context)
    for sample in samples:
        if not waiting:
            break
        waiting -= {name for name, seen in taps.run(sample.feed).items() if seen}
    return [name for marker, nodes in markers.items() if marker in waiting for name in nodes]
