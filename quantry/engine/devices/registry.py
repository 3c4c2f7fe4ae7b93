"""The devices' backends by name. Each is imported when it is first asked for."""

from contextlib import suppress
from functools import cache
from pkgutil import resolve_name

from quantry.catalog.devices import DEVICES, is_agent
from quantry.engine.devices.interface import DeviceBackend
from quantry.errors import InputError, RuntimeRefusal

_connected: dict[str, DeviceBackend] = {}


def connect(device: DeviceBackend) -> None:
    """Have this process reach a device of another machine under its name."""
    _connected[device.name] = device


def is_elsewhere(name: str) -> bool:
    """Whether the device is on another machine."""
    return name in _connected


def get_device(name: str) -> DeviceBackend:
    """The backend of the device with this name.

    Raises:
        InputError: There is no such device, or it does not work on this machine.
    """
    return _connected.get(name) or _own_device(name)


@cache
def _own_device(name: str) -> DeviceBackend:
    if is_agent(name):
        message = f"Only a service can reach {name}. Give the URL of the one that it calls."
        raise InputError("needs_service", message)
    if name not in DEVICES:
        raise InputError(
            "unknown_device", f"There is no device {name!r}. Choose from {', '.join(DEVICES)}."
        )
    try:
        device: DeviceBackend = resolve_name(DEVICES[name].backend)()
    except (ImportError, RuntimeRefusal) as error:
        raise InputError(
            "device_unavailable", f"Device {name} cannot be used on this machine. {error}"
        ) from error
    return device


def available_devices() -> list[str]:
    """The names of the devices that work on this machine."""
    usable = []
    for name in DEVICES:
        with suppress(InputError):
            usable.append(get_device(name).name)
    return usable
