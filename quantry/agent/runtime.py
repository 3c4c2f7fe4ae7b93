"""This machine's ONNX Runtime, on its CPU."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# With this on, a model's metadata could set session options, some of which write files.
os.environ["ORT_LOAD_CONFIG_FROM_MODEL"] = "0"

import onnxruntime as ort

from .processor import identify_processor


class StockSession:
    """A session in which only the threads and the logging differ from the defaults."""

    def __init__(self, path: Path, threads: int) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        self._runtime = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        self.output_names = [output.name for output in self._runtime.get_outputs()]

    def run(self, feed: dict[str, Any], names: Sequence[str] | None = None) -> list[Any]:
        return list(self._runtime.run(names, feed))


def hardware() -> dict[str, Any]:
    """The runtime and the processor, in the fields of a report's device."""
    processor, flags = identify_processor()
    return {
        "runtime": "onnxruntime",
        "version": ort.__version__,
        "processor": processor,
        "architecture": platform.machine(),
        "flags": flags,
    }
