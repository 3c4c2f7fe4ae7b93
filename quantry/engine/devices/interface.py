"""What every device offers."""

import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import onnx_ir as ir

from quantry.engine.graph.storage import save_with_external_data
from quantry.engine.tensors.arrays import Feed
from quantry.schemas import measurements

# Copies of a model share its tensors, and saving one maps and unmaps those in external files.
_SAVING = threading.Lock()


class DeviceSession(Protocol):
    """A model that is ready to run, from several threads at once."""

    output_names: list[str]

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]: ...


class DeviceBackend(Protocol):
    """What runs models for one row of `quantry.catalog.devices`."""

    @property
    def name(self) -> str: ...

    def open(self, path: Path, threads: int = 1) -> DeviceSession:
        """Load a model. Its files may be deleted once this returns."""

    def describe(self) -> measurements.Device: ...


@contextmanager
def on_disk(model: ir.Model, scratch: Path) -> Iterator[Path]:
    """Save a model of any size to a temporary file that a device can open."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        path = Path(folder, "model.onnx")
        with _SAVING:
            save_with_external_data(model, path, "weights")
        yield path
