"""What every step of one job shares."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import onnx_ir as ir

from quantry.catalog.devices import CPU
from quantry.engine.compute.algebra import Algebra
from quantry.engine.compute.checkpoints import Checkpoints
from quantry.engine.compute.clock import Clock, current_clock
from quantry.engine.compute.memory import give_back_memory
from quantry.engine.devices.interface import DeviceBackend, DeviceSession, on_disk
from quantry.engine.devices.registry import get_device
from quantry.engine.graph.fixed_noise import with_fixed_noise
from quantry.engine.partitions.block_session import Block, BlockSession, cut_into_blocks
from quantry.engine.partitions.blocks import float32_bytes, is_large
from quantry.schemas.report import Notice

Progress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done."""

# A model of up to this size is opened whole on a GPU. A judgement: a third of a small card.
_GPU_BYTES = 4 << 30


def quietly(stage: str, share: float) -> None:
    """Progress that nobody watches."""


@dataclass
class Context:
    """A folder for temporary files, the warnings for the report, and where heavy work runs."""

    scratch: Path
    progress: Progress = quietly
    warnings: list[Notice] = field(default_factory=list)
    device: DeviceBackend = field(default_factory=lambda: get_device(CPU.name))
    """Runs the float model while it is studied."""
    algebra: Algebra = field(default_factory=Algebra)
    clock: Clock = field(default_factory=current_clock.get)
    fixes_noise: bool = False
    """Random operators get the same noise at every run of a model that is studied."""
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    _block: str = ""

    def saved(self, model: ir.Model) -> AbstractContextManager[Path]:
        """Save a model that is to be studied to a temporary file."""
        return on_disk(self._steadied(model), self.scratch)

    def open(self, model: ir.Model) -> DeviceSession:
        """Open a model that is held in memory, on the device that studies the float model."""
        if is_large(model) and not (self._gpu and float32_bytes(model) < _GPU_BYTES):
            return BlockSession(self._steadied(model), self.scratch)
        with self.saved(model) as path:
            return self.device.open(path)

    def blocks(self, model: ir.Model, together: Iterable[Collection[str]] = ()) -> list[Block]:
        """Cut a model that is to be studied. See `cut_into_blocks`."""
        return cut_into_blocks(self._steadied(model), self.scratch, self._gpu, together)

    def _steadied(self, model: ir.Model) -> ir.Model:
        return with_fixed_noise(model) if self.fixes_noise else model

    @property
    def _gpu(self) -> DeviceBackend | None:
        return None if self.device.name == CPU.name else self.device

    def warn(self, code: str, message: str) -> None:
        """Add a warning to the report, unless it has the same one already."""
        notice = Notice(code=code, message=message)
        if notice not in self.warnings:
            self.warnings.append(notice)

    @contextmanager
    def within_part(self, index: int, count: int, start: float, end: float) -> Iterator[None]:
        """Give one of several parts its share of the stages that span from `start` to `end`."""
        whole = self.progress
        self.progress = lambda stage, at: whole(
            stage, start + (index * (end - start) + at - start) / count
        )
        try:
            yield
        finally:
            self.progress = whole

    def stage(self, name: str, start: float, end: float) -> Callable[[float], None]:
        """Announce a stage that spans this part of the job. The result reports its own share."""
        self._block = ""
        give_back_memory()
        self.progress(name, start)
        return lambda share: self.progress(name + self._block, start + share * (end - start))

    def reach_block(self, index: int, count: int) -> None:
        """Have the stage's progress say which block it is at."""
        self._block = f", block {index + 1} of {count}" if count > 1 else ""
