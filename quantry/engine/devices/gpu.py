"""ONNX Runtime's CUDA and TensorRT providers, which must never hand their work to another."""

import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.onnx_runtime import RuntimeSession
from quantry.errors import RuntimeRefusal
from quantry.files.bundles import external_files
from quantry.schemas import measurements

# The runtime keeps shape arithmetic on the CPU on purpose, so only real work counts as a fall-back.
_HEAVY = ("Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN")
_PROBE = """
<ir_version: 8, opset_import: ["" : 17]>
probe (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {1, 2, 3, 4}> { y = MatMul(x, w) }
"""


class ProviderSession(RuntimeSession):
    """A session on a GPU provider, which is refused if any real work would run elsewhere."""

    def __init__(
        self, path: Path, provider: str, settings: Mapping[str, object], threads: int = 1
    ) -> None:
        if provider not in ort.get_available_providers():
            raise RuntimeRefusal(
                f"This ONNX Runtime has no {provider}, and would fall back to the CPU. "
                "Install onnxruntime-gpu in place of onnxruntime."
            )
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3  # why a provider did not load is only logged
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        super().__init__(path, options, provider, settings)
        refuse_fallback(self.runtime, provider)


def refuse_fallback(runtime: ort.InferenceSession, provider: str) -> None:
    """Raise `RuntimeRefusal` if the provider did not start, or does not take a heavy node."""
    if provider not in runtime.get_providers():
        raise RuntimeRefusal(
            f"{provider} did not start, so the model would fall back to the CPU. Check the GPU's "
            "driver, and that the CUDA, cuDNN and TensorRT libraries match onnxruntime-gpu."
        )
    for part in runtime.get_provider_graph_assignment_info():
        for node in part.get_nodes() if part.ep_name != provider else ():
            if any(word in node.op_type for word in _HEAVY):
                raise RuntimeRefusal(
                    f"{provider} does not take the {node.op_type} {node.name!r}, which would fall "
                    f"back to {part.ep_name}. Quantize the model for this device's target."
                )


class CudaDevice:
    """The backend of the `cuda` device."""

    name = "cuda"
    provider = "CUDAExecutionProvider"

    def __init__(self) -> None:
        """Prove that the provider works, because a wheel lists it even where there is no GPU."""
        if self.provider in ort.get_available_providers():
            ort.preload_dlls()  # finds NVIDIA's libraries where pip put them
        with (
            tempfile.TemporaryDirectory() as folder,
            on_disk(ir.from_onnx_text(_PROBE), Path(folder)) as path,
        ):
            (matmul,) = self.open(path).run({"x": np.ones((2, 2), np.float32)})
        if matmul.tolist() != [[4, 6], [4, 6]]:
            raise RuntimeRefusal(f"{self.provider} gave a wrong result for a 2 by 2 matmul.")

    def open(self, path: Path, threads: int = 1) -> ProviderSession:
        return ProviderSession(path, self.provider, self._settings(path), threads)

    def describe(self) -> measurements.Device:
        return measurements.Device(
            name=self.name, runtime="onnxruntime", version=ort.__version__, processor=_gpu_name()
        )

    def _settings(self, path: Path) -> dict[str, object]:
        return {"use_tf32": 0}  # or float32 matmuls would keep 10 bits


class TensorRtDevice(CudaDevice):
    """The backend of the `tensorrt` device."""

    name = "tensorrt"
    provider = "TensorrtExecutionProvider"

    def __init__(self) -> None:
        self._caches = tempfile.TemporaryDirectory(prefix="quantry-tensorrt-")
        with suppress(ImportError):  # it loads TensorRT's libraries from where pip put them
            import_module("tensorrt_libs")
        super().__init__()

    def _settings(self, path: Path) -> dict[str, object]:
        """No precision is enabled, as that would turn strong typing off for every layer.

        The provider tells engines apart by names alone, so each content gets a cache of its own.
        """
        digest = hashlib.sha256()
        for name in (path.name, *external_files(path)):
            with (path.parent / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return {
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(Path(self._caches.name, digest.hexdigest())),
            "trt_timing_cache_enable": True,
            "trt_timing_cache_path": self._caches.name,
        }


def _gpu_name() -> str | None:
    if (tool := shutil.which("nvidia-smi")) is None:
        return None
    command = [tool, "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True)
    names = sorted(set(done.stdout.splitlines())) if done.returncode == 0 else []
    return ", ".join(names) or None
