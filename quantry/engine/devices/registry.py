"""The devices by name. Each is imported when it is first asked for."""

from contextlib import suppress
from functools import cache
from importlib import import_module

from quantry.engine.devices.interface import DeviceBackend
from quantry.errors import InputError, RuntimeRefusal

_CLASSES = {
    "cpu": "quantry.engine.devices.cpu.CpuDevice",
    "reference": "quantry.engine.devices.reference.device.ReferenceDevice",
    "openvino": "quantry.engine.devices.open_vino.OpenVinoDevice",
    "cuda": "quantry.engine.devices.gpu.CudaDevice",
    "tensorrt": "quantry.engine.devices.gpu.TensorRtDevice",
    "bitserial": "quantry.engine.bitserial.device.BitserialDevice",
}


@cache
def get_device(name: str) -> DeviceBackend:
    """Raises InputError if there is no such device, or if it does not work on this machine."""
    if name not in _CLASSES:
        raise InputError(
            "unknown_device", f"There is no device {name!r}. Choose from {', '.join(_CLASSES)}."
        )
    module, _, class_name = _CLASSES[name].rpartition(".")
    try:
        device: DeviceBackend = getattr(import_module(module), class_name)()
    except (ImportError, RuntimeRefusal) as error:
        raise InputError(
            "device_unavailable", f"Device {name} cannot be used on this machine. {error}"
        ) from error
    return device


def available_devices() -> list[str]:
    usable = []
    for name in _CLASSES:
        with suppress(InputError):
            usable.append(get_device(name).name)
    return usable
