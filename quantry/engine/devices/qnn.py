"""Qualcomm's QNN provider, which on an x86 machine runs its simulator of the NPU."""

import platform
import threading
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import onnxruntime as ort

from quantry.engine.devices.onnx_runtime import RuntimeSession
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas.measurements import Device, Offload

# The provider leaves those at a model's two ends to the CPU on purpose, and fuses the others.
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
# Its libraries are not known to be safe from several threads at once.
_TURN = threading.Lock()


class QnnDevice:
    """The backend of the `qnn` device."""

    name = "qnn"

    def __init__(self) -> None:
        try:
            self._plug_in = import_module("onnxruntime_qnn")
        except ImportError as error:
            raise RuntimeRefusal(f"Install it with `pip install '.[qnn]'`: {error}") from error
        provider = self._plug_in.get_ep_name()
        try:
            ort.register_execution_provider_library(provider, self._plug_in.get_library_path())
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise RuntimeRefusal(error) from error
        self._devices = [one for one in ort.get_ep_devices() if one.ep_name == provider]
        if not self._devices:
            raise RuntimeRefusal(f"{provider} finds nothing to run on.")

    def open(self, path: Path, threads: int = 1) -> "QnnSession":
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = {"backend_path": self._plug_in.get_qnn_htp_path()}
        options.add_provider_for_devices(self._devices[:1], settings)
        with _TURN:
            return QnnSession(path, options, self._plug_in.get_ep_name())

    def describe(self) -> Device:
        is_simulated = platform.machine().lower() in ("x86_64", "amd64")
        return Device(
            name=self.name,
            runtime="onnxruntime-qnn",
            version=self._plug_in.__version__,
            processor="Qualcomm's simulator of its NPU" if is_simulated else "Qualcomm's NPU",
            architecture=platform.machine(),
        )


class QnnSession(RuntimeSession):
    """A session that knows which of its nodes the provider took."""

    def __init__(self, path: Path, options: ort.SessionOptions, provider: str) -> None:
        super().__init__(path, options, None, {})
        taken, left = 0, Counter[str]()
        for part in self.runtime.get_provider_graph_assignment_info():
            operators = [one.op_type for one in part.get_nodes() if one.op_type not in _CONVERSIONS]
            if part.ep_name == provider:
                taken += len(operators)
            else:
                left.update(operators)
        nodes = taken + left.total()
        self.offload = Offload(nodes=nodes, taken=taken, share=taken / max(nodes, 1), left=left)

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        with _TURN:
            return super().run(feed, names)
