"""ONNX Runtime on the CPU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.arrays import Feed
from quantry.engine.devices.interface import RuntimeRefusal, on_disk


class CpuSession:
    """A stock session: only the thread count and the logging differ from the defaults."""

    def __init__(
        self, path: Path, threads: int = 1, options: ort.SessionOptions | None = None
    ) -> None:
        options = options or ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        try:
            self.runtime = ort.InferenceSession(
                str(path), options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise RuntimeRefusal(error) from error
        self.output_names: list[str] = [output.name for output in self.runtime.get_outputs()]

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

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        try:
            return list(self.runtime.run(names, feed))
        except Exception as error:
            raise RuntimeRefusal(error) from error
