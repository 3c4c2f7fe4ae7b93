"""Running one model across devices that each take only some of its nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir

from quantry.engine.devices.interface import DeviceBackend, DeviceSession, on_disk
from quantry.engine.graph.inspect import constant
from quantry.engine.partitions.extract import Allowed
from quantry.engine.partitions.parts import split
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.files.wording import listed


class PartitionedSession:
    """A session that gives each node to the first device that takes it.

    The predicates see the model's own nodes, and the model gains the types of its tensors.
    """

    def __init__(
        self,
        model: ir.Model,
        assignments: Sequence[tuple[DeviceBackend, Allowed]],
        scratch: Path,
        threads: int = 1,
    ) -> None:
        self.output_names = [value.name or "" for value in model.graph.outputs]
        self._stored: dict[str, Any] = {}
        self._steps: list[tuple[DeviceSession, list[str]]] = []
        model.graph.sort()
        for part in split(model, [takes for _, takes in assignments], scratch):
            graph = part.model.graph
            if part.taker is not None:
                with on_disk(part.model, scratch) as path:
                    runner = assignments[part.taker][0].open(path, threads)
                self._steps.append((runner, [value.name or "" for value in graph.inputs]))
            elif left := sorted({node.op_type for node in graph} - {"Constant"}):
                raise RuntimeRefusal(f"No device takes {listed(left)}.")
            else:
                self._stored |= {v.name or "": constant(v) for v in graph.outputs}
        self._required = [v.name or "" for v in model.graph.inputs if not v.is_initializer()]
        self._last_read = {name: i for i, (_, reads) in enumerate(self._steps) for name in reads}

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        wanted = names or self.output_names
        if missing := [name for name in self._required if name not in feed]:
            raise RuntimeRefusal(f"The feed lacks {listed(missing)}.")
        if unknown := [name for name in wanted if name not in self.output_names]:
            raise RuntimeRefusal(f"The model has no output {listed(unknown)}.")
        values = self._stored | feed
        for step, (runner, reads) in enumerate(self._steps):
            given = {name: values[name] for name in reads if name in values}
            values.update(zip(runner.output_names, runner.run(given), strict=True))
            for name in given:
                if self._last_read[name] == step and name not in wanted:
                    del values[name]
        return [values[name] for name in wanted]
