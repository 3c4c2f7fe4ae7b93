"""Running a large model block by block, with its weights read from their files at each run."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.compute.halves import widened
from quantry.engine.compute.spill import spilled
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceBackend, DeviceSession, on_disk
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, constant, is_op, source
from quantry.engine.graph.lazy_weights import LAZY_BYTES, stored_array, transposed
from quantry.engine.partitions.blocks import LARGE_BYTES, blocks_of
from quantry.engine.partitions.extract import NodeGroup
from quantry.engine.partitions.parts import standalone
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import RuntimeRefusal
from quantry.files.wording import listed

Values = Mapping[str, Any]
_FLOAT = ir.DataType.FLOAT


def weights_as_inputs(model: ir.Model, chosen: Callable[[ir.Value], bool]) -> dict[str, Array]:
    """Make the chosen ones of the main graph's large constants inputs, and return their values."""
    graph, fed = model.graph, {}
    for name, value in list(graph.initializers.items()):
        tensor = value.const_value
        is_large = tensor is not None and tensor.nbytes >= LAZY_BYTES
        if tensor is None or not is_large or value.is_graph_output() or not chosen(value):
            continue
        fed[name] = stored_array(tensor)
        del graph.initializers[name]
        value.const_value, value.type = None, ir.TensorType(tensor.dtype)
        value.shape = ir.Shape(tensor.shape.numpy())
        if not value.is_graph_input():
            graph.inputs.append(value)
    return fed


class Block:
    """One block, whose session is opened at its first run, when its inputs' types are known.

    On the CPU its float weights are inputs too, so that the session holds no copy of them.
    """

    def __init__(
        self,
        model: ir.Model,
        group: NodeGroup,
        scratch: Path,
        device: DeviceBackend | None = None,
        holds_kernels: bool = True,
    ) -> None:
        """With `holds_kernels`, convolutions keep their weights, which makes them much quicker."""
        self._model, self._scratch, self._device = standalone(model, group), scratch, device
        self._opening, self._session = threading.Lock(), list[DeviceSession]()

        def is_fed(value: ir.Value) -> bool:
            is_kernel = holds_kernels and any(is_op(node, "Conv") for node in value.consumers())
            is_float = value.const_value is not None and value.const_value.dtype == _FLOAT
            return is_float and not is_kernel and device is None

        self.inputs = [str(value.name) for value in self._model.graph.inputs]
        self.outputs = [str(value.name) for value in group.outputs]
        fed = weights_as_inputs(self._model, is_fed)
        self._weights = {name: spilled(array) for name, array in fed.items()}

    @property
    def narrow_values(self) -> int:
        """How many of its weights have to be widened for a run."""
        return sum(array.size for array in self._weights.values() if array.dtype != np.float32)

    def weights(self, room: Array | None = None) -> Feed:
        """What `run` needs besides the inputs. Those that are widened may be put in `room`."""
        found = {}
        for name, array in self._weights.items():
            found[name] = widened(array, room)
            room = room if room is None or found[name] is array else room[array.size :]
        return found

    def run(self, values: Values, weights: Feed) -> dict[str, Any]:
        """The block's outputs. `values` holds its inputs, among others."""
        feed = {name: values[name] for name in self.inputs if name in values}
        with self._opening:
            if not self._session:
                self._session.append(self._open(feed))
        results = self._session[0].run(weights | feed, self.outputs)
        return dict(zip(self.outputs, results, strict=True))

    def _open(self, feed: Feed) -> DeviceSession:
        describe_inputs(self._model, feed)
        if self._device:
            with on_disk(self._model, self._scratch) as path:
                return self._device.open(path)
        options = ort.SessionOptions()
        options.enable_cpu_mem_arena = False  # or each block would keep its largest run's memory
        options.enable_mem_pattern = False
        return CpuSession.of(self._model, self._scratch, options)


def describe_inputs(part: ir.Model, feed: Values) -> None:
    """Type a part's inputs by what they are fed, since inference may not know them."""
    for value in part.graph.inputs:
        if isinstance(given := feed.get(str(value.name)), np.ndarray):
            value.type, value.shape = ir.TensorType(ir.DataType.from_numpy(given.dtype)), None


def cut_into_blocks(
    model: ir.Model,
    scratch: Path,
    device: DeviceBackend | None = None,
    together: Iterable[Collection[str]] = (),
) -> list[Block]:
    """The model's blocks. The tensors of each set in `together` are outputs of the same one."""
    model = model.clone()
    model.graph.sort()
    _transpose_once(Editor(model))
    makers = {value.name: node for node in model.graph for value in node.outputs}
    groups = blocks_of(model.graph, ([makers[n] for n in one if n in makers] for one in together))
    kernels = (
        v.const_value for node in model.graph if is_op(node, "Conv") for v in node.inputs if v
    )
    holds_kernels = sum(one.nbytes for one in kernels if one is not None) <= 2 * LARGE_BYTES
    return [Block(model, group, scratch, device, holds_kernels) for group in groups]


def _transpose_once(editor: Editor) -> None:
    """A runtime would do this to a constant, but would transpose an input at every run."""
    for node in editor.nodes("Transpose"):
        tensor, result = source(node).const_value, node.outputs[0]
        if tensor is not None and tensor.nbytes >= LAZY_BYTES and not result.is_graph_output():
            turned = ir.Value(name=editor.fresh(f"{result.name}_value"))
            editor.store(turned, transposed(tensor, attribute(node, "perm")))
            editor.replace(result, turned)


def last_reads(blocks: Sequence[Block]) -> dict[str, int]:
    """The last block that reads each tensor."""
    return {name: index for index, block in enumerate(blocks) for name in block.inputs}


class BlockSession:
    """A session whose memory follows its largest block, and not its model."""

    def __init__(self, model: ir.Model, scratch: Path) -> None:
        self._blocks = cut_into_blocks(model, scratch)
        self._last_reads, graph = last_reads(self._blocks), model.graph
        self.output_names = [str(value.name) for value in graph.outputs]
        self._stored = {str(v.name): constant(v) for v in graph.outputs if v.is_initializer()}
        self._declared = {str(value.name): value for value in graph.inputs}

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        self._check(feed)
        wanted, values = dict.fromkeys(names or self.output_names), self._stored | feed
        # Fresh memory for each block would take as long to clear as to fill.
        room = np.empty(max((one.narrow_values for one in self._blocks), default=0), np.float32)
        for index, block in enumerate(self._blocks):
            values |= block.run(values, block.weights(room))
            values = {
                name: value
                for name, value in values.items()
                if name in wanted or self._last_reads.get(name, 0) > index
            }
        return [values[name] for name in names or self.output_names]

    def _check(self, feed: Feed) -> None:
        """The blocks take whatever they are fed, where a stock session would not."""
        wrong = [name for name in feed if name not in self._declared]
        for name, value in self._declared.items():
            if name not in feed:
                wrong += [name] * (not value.is_initializer())
            elif isinstance(feed[name], np.ndarray) and value.shape is not None:
                sizes, declared = feed[name].shape, value.shape
                fixed = zip(sizes, declared, strict=False)
                differ = any(isinstance(own, int) and 0 <= own != size for size, own in fixed)
                wrong += [name] * (differ or len(sizes) != len(declared))
        if wrong:
            raise RuntimeRefusal(f"The inputs {listed(wrong)} are not as the model declares them.")
