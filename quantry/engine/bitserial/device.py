"""The device that runs packed layers on the bit-serial kernels, and the rest on ONNX Runtime."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir

from quantry.engine.bitserial.methods import fastest_method
from quantry.engine.bitserial.stack import Crew, Stack, compile_kernels
from quantry.engine.devices.cpu import CpuDevice, CpuSession
from quantry.engine.devices.interface import DeviceBackend, DeviceSession
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, source
from quantry.engine.graph.maps import read_model
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.packed.matching import Match, find_packed, neighbours
from quantry.engine.partitions.chain import PartitionedSession
from quantry.engine.partitions.extract import Allowed
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas import measurements

_DOMAIN = "quantry"
"""The domain of the nodes that stand for stacks while a model is split. No file holds one."""


class BitserialDevice:
    """The backend of the `bitserial` device."""

    name = "bitserial"

    def open(self, path: Path, threads: int = 1) -> DeviceSession:
        model = _read(path)
        runs = neighbours(find_packed(model.graph))
        if not runs:
            return CpuSession(path, threads)
        crew = Crew(threads)
        stacks = [Stack([match.layer for match in run], crew) for run in runs]
        for layer in (match.layer for run in runs for match in run):
            compile_kernels(fastest_method(layer))
        _collapse(model, runs)
        assignments: list[tuple[DeviceBackend, Allowed]] = [
            (_Kernels(stacks), lambda node: node.domain == _DOMAIN),
            (CpuDevice(), lambda _: True),
        ]
        with tempfile.TemporaryDirectory() as scratch:
            return PartitionedSession(model, assignments, Path(scratch), threads)

    def describe(self) -> measurements.Device:
        return CpuDevice().describe().model_copy(update={"name": self.name})


class _Kernels(BitserialDevice):
    """The backend for those parts of a split model that consist of stacks."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self._stacks = stacks

    def open(self, path: Path, threads: int = 1) -> DeviceSession:
        return _StackSession(_read(path).graph, self._stacks)


class _StackSession:
    def __init__(self, graph: ir.Graph, stacks: Sequence[Stack]) -> None:
        self.output_names = [str(value.name) for value in graph.outputs]
        self._steps = [
            (stacks[attribute(node, "stack")], str(source(node).name), str(node.outputs[0].name))
            for node in graph
        ]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        values = dict(feed)
        for stack, read, written in self._steps:
            values[written] = stack.run(values[read])
        return [values[name] for name in names or self.output_names]


def _read(path: Path) -> ir.Model:
    try:
        return read_model(path)
    except Exception as error:  # the system's, protobuf's or the deserializer's
        raise RuntimeRefusal(error) from error


def _collapse(model: ir.Model, runs: Sequence[Sequence[Match]]) -> None:
    """Replace each run of packed layers by one node, which the partitioner cannot cut through."""
    infer_shapes(model)
    editor = Editor(model)
    for number, run in enumerate(runs):
        last = run[-1].output.producer()
        assert last is not None
        editor.rewrite(last, f"{_DOMAIN}.Stack", [run[0].input], stack=number)
        run[-1].output.dtype = ir.DataType.FLOAT
