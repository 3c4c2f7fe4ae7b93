"""Reading devices' names, and which devices a worker must have to take a job."""

from collections.abc import Collection, Iterable
from itertools import combinations

from quantry.catalog.devices import BUILT_IN_DEVICES, CPU, DEVICES, DeviceName
from quantry.errors import InputError

__all__ = ["BUILT_IN", "DEVICES", "DeviceName"]
BUILT_IN = BUILT_IN_DEVICES


def parse_devices(names: str | Iterable[str]) -> list[DeviceName]:
    """The named devices, each once and in the order given. Commas may separate several names."""
    text = names if isinstance(names, str) else ",".join(names)
    wanted = dict.fromkeys(filter(None, map(str.strip, text.split(","))))
    for name in wanted:
        if name not in DEVICES:
            message = f"There is no device {name!r}. The devices are {', '.join(DEVICES)}."
            raise InputError("unknown_device", message)
    return list(wanted)


def needed(devices: Collection[str]) -> list[str]:
    """The devices that a worker must offer, to take a job on these.

    Every installation has the built-in ones. They go along with any other device, and by
    themselves they count as the CPU.
    """
    return sorted(set(devices).difference(BUILT_IN_DEVICES)) or [CPU.name]


def route_of(devices: Collection[str]) -> str:
    """The name of the queue for a job on these devices."""
    return "+".join(needed(devices))


def routes_served(offered: Collection[str]) -> list[str]:
    """The names of the queues whose jobs a worker with these devices can do."""
    sizes = range(1, len(offered) + 1)
    return sorted({route_of(some) for size in sizes for some in combinations(offered, size)})
