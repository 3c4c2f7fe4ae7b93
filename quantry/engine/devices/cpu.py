"""The `cpu` device: ONNX Runtime's CPU provider."""

import tempfile
from functools import cache
from pathlib import Path

import onnx_ir as ir
import onnxruntime as ort

from quantry.agent.runtime import hardware
from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.onnx_runtime import RuntimeSession
from quantry.engine.devices.saturation_probe import loses_large_products
from quantry.schemas import measurements


class CpuSession(RuntimeSession):
    """A session on ONNX Runtime's CPU provider. Only its threads and logging differ from stock."""

    def __init__(
        self, path: Path, threads: int = 1, options: ort.SessionOptions | None = None
    ) -> None:
        options = options or ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        super().__init__(path, options, "CPUExecutionProvider", {})

    @classmethod
    def of(
        cls,
        model: ir.Model,
        scratch: Path,
        options: ort.SessionOptions | None = None,
        threads: int = 1,
    ) -> "CpuSession":
        """Open a model held in memory, of any size."""
        with on_disk(model, scratch) as path:
            return cls(path, threads, options)


class CpuDevice:
    """The backend of the `cpu` device."""

    name = "cpu"

    def open(self, path: Path, threads: int = 1) -> CpuSession:
        return CpuSession(path, threads)

    def describe(self) -> measurements.Device:
        return describe_cpu()


def describe_cpu() -> measurements.Device:
    """This machine's processor and ONNX Runtime's version, as reports give them."""
    return measurements.Device(name="cpu", saturates=saturates(), **hardware())


@cache
def saturates() -> bool:
    """Whether ONNX Runtime's 8-bit kernels saturate on this CPU, as on x86 without VNNI."""
    with tempfile.TemporaryDirectory() as folder:
        return loses_large_products(CpuSession, Path(folder))
