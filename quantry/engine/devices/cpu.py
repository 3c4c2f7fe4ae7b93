"""The `cpu` device: ONNX Runtime's CPU provider."""

import platform
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.onnx_runtime import RuntimeSession
from quantry.engine.devices.processor import identify_processor
from quantry.schemas import measurements

_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (uint8[4, 64] x, int8[64, 16] w) => (int32[4, 16] y) { y = MatMulInteger(x, w) }
"""


class CpuSession(RuntimeSession):
    """A stock session: only the thread count and the logging differ from the defaults."""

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
    name = "cpu"

    def open(self, path: Path, threads: int = 1) -> CpuSession:
        return CpuSession(path, threads)

    def describe(self) -> measurements.Device:
        return describe_cpu()


def describe_cpu() -> measurements.Device:
    processor, flags = identify_processor()
    return measurements.Device(
        name="cpu",
        runtime="onnxruntime",
        version=ort.__version__,
        processor=processor,
        architecture=platform.machine(),
        flags=flags,
        saturates=saturates(),
    )


@cache
def saturates() -> bool:
    """Multiplies the largest uint8 by the largest int8, and sees whether the sum is right."""
    feed = {"x": np.full((4, 64), 255, np.uint8), "w": np.full((64, 16), 127, np.int8)}
    with tempfile.TemporaryDirectory() as folder:
        (sums,) = CpuSession.of(ir.from_onnx_text(_PROBE), Path(folder)).run(feed)
    return bool((sums != 64 * 255 * 127).any())
