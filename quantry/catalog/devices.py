"""The devices: the runtimes that Quantry can run a model on.

A row says what the rest of Quantry may assume about a device. Running models is the business of
the row's backend, a class with the interface `quantry.engine.devices.interface.DeviceBackend`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal


@dataclass(frozen=True)
class DeviceRow:
    """One runtime that can run a model."""

    name: str
    description: str
    backend: str
    """The backend's class, as `module:Class`. It is imported when the device is first used."""
    needs: str = ""
    """What has to be installed for it, in Markdown. Empty for a built-in device."""
    found_by_module: str | None = None
    """A worker offers the device unasked if this module is installed and the device works."""
    found_by_package: str | None = None
    """The same, for a package of Node's."""
    gpu: bool = False
    emulated: bool = False
    """It is its maker's slow stand-in for a chip. It gives verdicts, but takes no part in a search
    and is not held to kernels' tolerances."""
    timed: bool = True
    """Its latency is worth measuring, because somebody might deploy on it."""
    timed_against_onnxruntime: bool = False
    """Its float baseline is ONNX Runtime's CPU session, and not a session of its own."""
    computes_on_calling_thread: bool = False
    """With one thread it starts no other, so the caller's CPU time is the whole of its work."""
    onnxruntime_cpu: bool = False
    """Every node runs on ONNX Runtime's CPU kernels, and its session options apply."""
    runs_fused_operators: bool = True
    """It computes ONNX Runtime's fused transformer operators correctly, or refuses them."""
    takes_packed_layers: bool = False
    """It has kernels for layers of one or two bits."""

    @property
    def built_in(self) -> bool:
        """Whether every installation of Quantry has it."""
        return not self.needs


CPU = DeviceRow(
    "cpu",
    "ONNX Runtime's CPU provider, in a stock session",
    "quantry.engine.devices.cpu:CpuDevice",
    timed_against_onnxruntime=True,
    computes_on_calling_thread=True,
    onnxruntime_cpu=True,
)
"""The default device, which also stands in for a target whose own device is missing."""

REFERENCE = DeviceRow(
    "reference",
    "The ONNX reference evaluator, which uses NumPy and fuses nothing",
    "quantry.engine.devices.reference.device:ReferenceDevice",
    timed=False,
)
"""The device that conformance holds the others to."""

CUDA = DeviceRow(
    "cuda",
    "ONNX Runtime's CUDA provider",
    "quantry.engine.devices.gpu:CudaDevice",
    needs="`onnxruntime-gpu` in place of `onnxruntime`",
    gpu=True,
)
"""The device that calibrates for a job on any GPU, because it opens a model without a build."""

BITSERIAL = DeviceRow(
    "bitserial",
    "Quantry's own kernels for 1- and 2-bit layers, and ONNX Runtime for the rest",
    "quantry.engine.bitserial.device:BitserialDevice",
    timed_against_onnxruntime=True,
    takes_packed_layers=True,
)

_ROWS = (
    CPU,
    REFERENCE,
    DeviceRow(
        "openvino",
        "OpenVINO's CPU plug-in",
        "quantry.engine.devices.open_vino:OpenVinoDevice",
        needs="`pip install '.[openvino]'`",
        found_by_module="openvino",
        runs_fused_operators=False,
    ),
    CUDA,
    DeviceRow(
        "tensorrt",
        "ONNX Runtime's TensorRT provider",
        "quantry.engine.devices.gpu:TensorRtDevice",
        needs="`onnxruntime-gpu` in place of `onnxruntime`, and TensorRT's libraries",
        gpu=True,
    ),
    DeviceRow(
        "qnn",
        "Qualcomm's QNN provider, on its simulator of the NPU",
        "quantry.engine.devices.qnn:QnnDevice",
        needs="`pip install '.[qnn]'`",
        found_by_module="onnxruntime_qnn",
        emulated=True,
        timed=False,
        runs_fused_operators=False,
    ),
    DeviceRow(
        "web",
        "ONNX Runtime Web's WebAssembly build, under Node",
        "quantry.engine.devices.web:WebDevice",
        needs="Node, and `npm install --global onnxruntime-web`",
        found_by_package="onnxruntime-web",
    ),
    BITSERIAL,
)

DEVICES: Mapping[str, DeviceRow] = {row.name: row for row in _ROWS}

# pydantic, Typer and the OpenAPI description see the table's keys; mypy cannot follow that.
if TYPE_CHECKING:
    DeviceName = str
else:
    DeviceName = Literal[tuple(DEVICES)]


def devices_where(test: Callable[[DeviceRow], bool]) -> tuple[DeviceName, ...]:
    """The names of the devices whose rows pass the test, in the table's order."""
    return tuple(name for name, row in DEVICES.items() if test(row))


BUILT_IN_DEVICES = devices_where(lambda row: row.built_in)
GPU_DEVICES = devices_where(lambda row: row.gpu)

AGENT_PREFIX = "agent:"
AGENT_NAME = "[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"


def is_agent(name: str) -> bool:
    """Whether a device is a user's own machine."""
    return name.startswith(AGENT_PREFIX)


def device_row(name: str) -> DeviceRow:
    """The row of a device of the table, or of an agent."""
    if is_agent(name):
        return DeviceRow(name, "ONNX Runtime's CPU provider, on another machine", backend="")
    return DEVICES[name]
