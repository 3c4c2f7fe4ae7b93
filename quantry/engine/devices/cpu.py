"""ONNX Runtime on the CPU."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.arrays import Feed
from quantry.errors import QuantryError

# Shape inference reads small constants, and cannot read them from an external file.
_INLINE_BYTES = 1024


class RuntimeRefusal(QuantryError):
    """ONNX Runtime would not load or run a model. Whose fault that is, the caller knows."""

    def __init__(self, cause: Exception) -> None:
        super().__init__("runtime_error", " ".join(str(cause).split()))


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
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            path = Path(folder, "model.onnx")
            ir.save(model, path, external_data="weights", size_threshold_bytes=_INLINE_BYTES)
            return cls(path, threads, options)

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        try:
            return list(self.runtime.run(names, feed))
        except Exception as error:
            raise RuntimeRefusal(error) from error
