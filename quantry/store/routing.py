"""Matching a job's devices with those of the live workers."""

from collections.abc import Sequence

from quantry.catalog.devices import BUILT_IN_DEVICES, CPU, devices_where
from quantry.catalog.targets import TARGETS
from quantry.schemas.devices import needed
from quantry.schemas.job import ConformanceRequest, JobRequest, PartitionRequest

Offers = Sequence[Sequence[str]]
"""The devices of each live worker."""


def devices_for(request: JobRequest, offers: Offers) -> list[str]:
    """Return the devices that a request names, or else the best that a live worker has."""
    if request.devices:
        return list(dict.fromkeys(request.devices))
    if isinstance(request, PartitionRequest):
        return [CPU.name]
    if isinstance(request, ConformanceRequest):
        emulated = devices_where(lambda row: row.emulated)
        lineups = (
            [name for name in dict.fromkeys([*BUILT_IN_DEVICES, *offer]) if name not in emulated]
            for offer in offers
        )
        return max(lineups, key=len, default=[*BUILT_IN_DEVICES])
    own = [TARGETS[request.recipe.target].device or CPU.name]
    return own if can_run(own, offers) else [CPU.name]


def missing_worker(devices: Sequence[str], offers: Offers, may_share: bool = False) -> str | None:
    """Describe the worker that a job on these devices waits for, if no live one can take it."""
    if can_run(devices, offers) or (may_share and shared_home(devices, offers)):
        return None
    names = needed(devices)
    if may_share:
        names = [name for name in names if not can_run([name], offers)]
    options = " ".join(f"--device {name}" for name in names)
    return (
        f"a worker with {' and '.join(names)}: give it the service's QUANTRY_REDIS_URL and "
        f"QUANTRY_STORAGE_URL, and start it with `quantry worker {options}`"
    )


def can_run(devices: Sequence[str], offers: Offers) -> bool:
    """Return whether one of the workers can take a job on these devices."""
    return any(set(needed(devices)) <= set(offer) for offer in offers)


def shared_home(devices: Sequence[str], offers: Offers) -> str | None:
    """Where only several workers have a job's devices, return the one whose worker leads it."""
    names = needed(devices)
    is_shared = not can_run(names, offers) and all(can_run([name], offers) for name in names)
    return names[0] if is_shared else None
