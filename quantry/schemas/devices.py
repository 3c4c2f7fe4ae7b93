"""Reading devices' names, and which devices a worker must have to take a job."""

import re
from collections.abc import Collection, Iterable
from itertools import combinations
from typing import Annotated

from pydantic import BeforeValidator, Field

from quantry.catalog.devices import (
    AGENT_NAME,
    AGENT_PREFIX,
    BUILT_IN_DEVICES,
    CPU,
    DEVICES,
    DeviceName,
    is_agent,
)
from quantry.errors import InputError

__all__ = ["BUILT_IN", "DEVICES", "DeviceName"]
BUILT_IN = BUILT_IN_DEVICES


AgentDevice = Annotated[str, Field(pattern=f"^{AGENT_PREFIX}{AGENT_NAME}$")]


def _known(name: object) -> object:
    if isinstance(name, str) and name not in DEVICES and not _is_agents(name):
        raise ValueError(f"choose from {', '.join(map(repr, DEVICES))} and 'agent:NAME'")
    return name


AnyDevice = Annotated[DeviceName | AgentDevice, BeforeValidator(_known)]


def _is_agents(name: str) -> bool:
    return bool(re.fullmatch(AGENT_PREFIX + AGENT_NAME, name))


def check_agent_name(name: str) -> None:
    """Refuse a name that no agent can have."""
    if not re.fullmatch(AGENT_NAME, name):
        raise InputError(
            "invalid_agent",
            f"{name!r} cannot name an agent. Use up to 63 letters, digits, dots, - and _, with a "
            "letter or a digit first.",
        )


def parse_devices(names: str | Iterable[str], agents: bool = True) -> list[DeviceName]:
    """The named devices, each once and in the order given. Commas may separate several names."""
    text = names if isinstance(names, str) else ",".join(names)
    wanted = dict.fromkeys(filter(None, map(str.strip, text.split(","))))
    for name in wanted:
        if name not in DEVICES and not (agents and _is_agents(name)):
            known = ", ".join([*DEVICES, *["agent:NAME"] * agents])
            raise InputError(
                "unknown_device", f"There is no device {name!r}. The devices are {known}."
            )
    return list(wanted)


def needed(devices: Collection[str]) -> list[str]:
    """The devices that a worker must offer, to take a job on these.

    Every installation has the built-in ones. They go along with any other device, and by
    themselves they count as the CPU. Any worker can call an agent.
    """
    own = {name for name in devices if not is_agent(name)}
    return sorted(own.difference(BUILT_IN_DEVICES)) or [CPU.name]


def route_of(devices: Collection[str]) -> str:
    """The name of the queue for a job on these devices."""
    return "+".join(needed(devices))


def routes_served(offered: Collection[str]) -> list[str]:
    """The names of the queues whose jobs a worker with these devices can do."""
    sizes = range(1, len(offered) + 1)
    return sorted({route_of(some) for size in sizes for some in combinations(offered, size)})


def called_devices(devices: Iterable[str], offered: Collection[str]) -> list[str]:
    """Those of a job's devices that a worker has to reach on other machines."""
    return [name for name in devices if name not in (*offered, *BUILT_IN_DEVICES)]
