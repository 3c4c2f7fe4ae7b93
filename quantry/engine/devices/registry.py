"""The devices' backends by name. Each is imported when it is first asked for."""

from contextlib import suppress
from functools import cache
from pkgutil import resolve_name

from quantry.catalog.devices import DEVICES
from quantry.engine.devices.interface import DeviceBackend
from quantry.errors import InputError, RuntimeRefusal


@cache
def get_device(name: str) -> DeviceBackend:
    """The backend of the device with this name.

    Raises:
        InputError: There is no such device, or it does not work on this machine.
    """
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
