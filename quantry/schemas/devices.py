"""The names of the devices, and which of them a worker must have to take a job."""

from collections.abc import Collection, Iterable
from itertools import combinations
from typing import Literal, get_args

from quantry.errors import InputError

DeviceName = Literal["cpu", "reference", "openvino", "cuda", "tensorrt", "bitserial"]

DEVICES: tuple[DeviceName, ...] = get_args(DeviceName)
BUILT_IN: tuple[DeviceName, ...] = ("cpu", "reference", "bitserial")
"""Every installation has these, so they go along with any other, and count as `cpu` alone."""


def parse_devices(names: str | Iterable[str]) -> list[DeviceName]:
    """Each once, in the order given. A name may also be several, with commas between."""
    text = names if isinstance(names, str) else ",".join(names)
    known = {str(name): name for name in DEVICES}
    wanted = dict.fromkeys(filter(None, map(str.strip, text.split(","))))
    for name in wanted:
        if name not in known:
            message = f"There is no device {name!r}. The devices are {', '.join(DEVICES)}."
            raise InputError("unknown_device", message)
    return [known[name] for name in wanted]


def needed(devices: Collection[str]) -> list[str]:
    """What a worker must offer, to take a job on these devices."""
    return sorted(set(devices).difference(BUILT_IN)) or ["cpu"]


def route_of(devices: Collection[str]) -> str:
    """The name of the queue for a job on these devices."""
    return "+".join(needed(devices))


def routes_served(offered: Collection[str]) -> list[str]:
    """The queues whose jobs a worker with these devices can do."""
    sizes = range(1, len(offered) + 1)
    return sorted({route_of(some) for size in sizes for some in combinations(offered, size)})
