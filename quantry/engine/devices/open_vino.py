"""OpenVINO's CPU plug-in."""

import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import onnx

from quantry.engine.devices.cpu import describe_cpu
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas import measurements

_CONVERTER = "openvino.tools.ovc"

# The bindings build their tables of array types on first use, and let go of the GIL while they hold
# a C++ static's guard. A second thread then waits for that guard with the GIL held, for ever.
_FIRST_RUN = threading.Lock()


class OpenVinoDevice:
    """The backend of the `openvino` device."""

    name = "openvino"

    def __init__(self) -> None:
        self._openvino = _import_without_telemetry()
        self._core = self._openvino.Core()
        self._core.set_property({"ENABLE_MMAP": False})  # so that the files may go

    def open(self, path: Path, threads: int = 1) -> "OpenVinoSession":
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            # Where the CPU has them, the default is bfloat16 or float16.
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            # Pinned, every session on the machine would crowd onto the first cores.
            "ENABLE_CPU_PINNING": False,
        }
        try:
            graph = onnx.load(path, format="protobuf", load_external_data=False).graph
            compiled = self._core.compile_model(self._core.read_model(path), "CPU", settings)
        except Exception as error:  # the runtime's exceptions share no narrower base
            raise RuntimeRefusal(error) from error
        return OpenVinoSession(compiled, graph)

    def describe(self) -> measurements.Device:
        # Whether a CPU saturates was measured in another runtime, whose kernels differ.
        own = {"runtime": "openvino", "version": self._openvino.__version__, "saturates": None}
        return describe_cpu().model_copy(update={"name": self.name, **own})


class OpenVinoSession:
    """A compiled model, with an inference request for each thread that runs it."""

    def __init__(self, compiled: Any, graph: onnx.GraphProto) -> None:
        self.compiled = compiled
        # OpenVINO merges the names of equal tensors, but keeps the order of the outputs.
        self.output_names: list[str] = [output.name for output in graph.output]
        self._ports = {name: i for i, port in enumerate(compiled.inputs) for name in port.names}
        stored = {tensor.name for tensor in graph.initializer}
        self._inputs = {value.name for value in graph.input} - stored
        self._idle: SimpleQueue[Any] = SimpleQueue()
        self._has_run = False

    def run(self, feed: Feed, names: Sequence[str] | None = None) -> list[Any]:
        if not self._has_run:
            with _FIRST_RUN:
                if not self._has_run:
                    outputs = self._infer(feed, names)
                    self._has_run = True
                    return outputs
        return self._infer(feed, names)

    def _infer(self, feed: Feed, names: Sequence[str] | None) -> list[Any]:
        if feed.keys() != self._inputs:  # a request would quietly reuse its last input
            raise RuntimeRefusal(f"The model takes {sorted(self._inputs)}, not {sorted(feed)}.")
        try:
            request = self._idle.get_nowait()
        except Empty:  # a request serves one thread at a time
            request = self.compiled.create_infer_request()
        try:
            # An input that nothing reads has no port.
            arrays = {i: _plain(feed[name]) for name, i in self._ports.items() if name in feed}
            results = request.infer(arrays, share_inputs=True)
            outputs = [results[self.output_names.index(n)] for n in names or self.output_names]
        except Exception as error:
            raise RuntimeRefusal(error) from error
        self._idle.put(request)
        return outputs


def _plain(array: Any) -> Any:
    """The array in a type that OpenVINO takes: no objects, and one of NumPy's two int64s."""
    return array.astype(np.str_) if array.dtype == object else array.view(array.dtype.str)


def _import_without_telemetry() -> Any:
    """Import OpenVINO without its model converter, which reports usage to its maker."""
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)  # which makes importing it an ImportError
    try:
        return import_module("openvino")
    except ImportError as error:
        raise RuntimeRefusal(f"Install it with `pip install '.[openvino]'`: {error}") from error
    finally:
        if modules[_CONVERTER] is None:
            del modules[_CONVERTER]
