import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

from quantry.engine.devices.gpu import ProviderSession, refuse_fallback
from quantry.engine.devices.interface import on_disk
from quantry.engine.devices.registry import available_devices, get_device
from quantry.errors import InputError, RuntimeRefusal

WEIGHTS = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
model (float[N, 64] x, int64[1] unused) => (float[N, 64] y, float[N, 64] same, float[N, 64] echo)
<float[1] w = {0}> {
    y = MatMul(x, w)
    same = Identity(y)
    echo = Identity(x)
}
"""
needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="needs the openvino extra")
without_gpu = pytest.mark.skipif(
    "CUDAExecutionProvider" in ort.get_available_providers(), reason="needs a CPU-only wheel"
)


def model():
    made = ir.from_onnx_text(MODEL)
    weights = made.graph.initializers["w"]
    weights.const_value, weights.shape = ir.tensor(WEIGHTS, name="w"), ir.Shape(WEIGHTS.shape)
    return made


@pytest.fixture(params=["cpu", "reference", "openvino", "cuda", "tensorrt"])
def device(request):
    if request.param not in available_devices():
        pytest.skip(f"needs device {request.param}")
    return get_device(request.param)


def test_a_device_runs_in_float32_from_many_threads_once_its_files_are_gone(device, tmp_path):
    with on_disk(model(), tmp_path) as path:
        runner = device.open(path)
    xs = [np.random.default_rng(n).normal(size=(1 + n % 3, 64)).astype("f") for n in range(40)]
    feeds = [{"x": x, "unused": np.zeros(1, np.longlong)} for x in xs]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(runner.run, feeds))

    assert runner.output_names == ["y", "same", "echo"]
    assert device.describe().name == device.name
    tolerance = 0.05 if device.name == "tensorrt" else 1e-4  # it may use TF32
    for x, (y, same, echo) in zip(xs, results, strict=True):
        np.testing.assert_allclose(y, x @ WEIGHTS, atol=tolerance)
        assert np.array_equal(same, y) and np.array_equal(echo, x)
    assert np.array_equal(runner.run(feeds[0], ["echo", "y"])[0], xs[0])
    with pytest.raises(RuntimeRefusal):
        runner.run({})


def test_a_damaged_model_is_a_refusal(device, tmp_path):
    (path := tmp_path / "model.onnx").write_text("not a model")
    with pytest.raises(RuntimeRefusal):
        device.open(path)


def test_an_unknown_device_lists_the_others():
    with pytest.raises(
        InputError, match="cpu, reference, openvino, cuda, tensorrt, qnn, web, bitserial"
    ):
        get_device("gpu")


@without_gpu
@pytest.mark.parametrize("name", ["cuda", "tensorrt"])
def test_a_missing_provider_is_an_error(name):
    with pytest.raises(InputError, match=r"would fall back to the CPU\. Install onnxruntime-gpu"):
        get_device(name)
    assert name not in available_devices()


@without_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_the_runtimes_own_fall_back_is_caught(tmp_path):
    with on_disk(model(), tmp_path) as path:
        runtime = ort.InferenceSession(str(path), providers=["CUDAExecutionProvider"])
    with pytest.raises(RuntimeRefusal, match="did not start"):
        refuse_fallback(runtime, "CUDAExecutionProvider")


def test_a_product_left_to_another_provider_is_an_error(tmp_path, monkeypatch):
    with on_disk(model(), tmp_path) as path:
        runtime = ProviderSession(path, "CPUExecutionProvider", {}).runtime
    monkeypatch.setattr(runtime, "get_providers", lambda: ["CUDAExecutionProvider"])
    with pytest.raises(RuntimeRefusal, match=r"MatMul .* fall back to CPUExecutionProvider"):
        refuse_fallback(runtime, "CUDAExecutionProvider")


@needs_openvino
def test_openvino_honours_threads_and_precision(tmp_path):
    with on_disk(model(), tmp_path) as path:
        compiled = get_device("openvino").open(path, threads=1).compiled
    assert compiled.get_property("INFERENCE_NUM_THREADS") == 1
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"


@needs_openvino
def test_openvino_is_imported_late_and_without_its_telemetry():
    script = """
import sys
import threading
from quantry.engine.devices.registry import get_device
assert not {"openvino", "onnxruntime"} & sys.modules.keys()
get_device("openvino").describe()
assert "openvino" in sys.modules
print([name for name in sys.modules if "openvino" in name and ("ovc" in name or "telem" in name)])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@needs_openvino
def test_openvinos_first_run_is_alone(tmp_path, monkeypatch):
    """Two first runs at once can deadlock inside its bindings."""
    with on_disk(model(), tmp_path) as path:
        runner = get_device("openvino").open(path)
    infer, calls, second_entered = runner._infer, [], threading.Event()

    def watched(feed, names):
        calls.append("start")
        if len(calls) == 1:
            second_entered.wait(0.3)
        else:
            second_entered.set()
        outputs = infer(feed, names)
        calls.append("end")
        return outputs

    monkeypatch.setattr(runner, "_infer", watched)
    feed = {"x": np.ones((1, 64), "f"), "unused": np.zeros(1, np.int64)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runner.run, [feed] * 4))
    assert calls[:2] == ["start", "end"] and len(calls) == 8
