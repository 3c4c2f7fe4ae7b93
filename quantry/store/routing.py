"""Matching a job's devices with those of the live workers."""

from collections.abc import Sequence

from quantry.catalog.targets import TARGETS
from quantry.schemas.devices import BUILT_IN, needed
from quantry.schemas.job import ConformanceRequest, JobRequest, PartitionRequest

Offers = Sequence[Sequence[str]]
"""The devices of each live worker."""


def devices_for(request: JobRequest, offers: Offers) -> list[str]:
    """Those that it names, which are binding, or else the best that can be had now."""
    if request.devices:
        return list(dict.fromkeys(request.devices))
    if isinstance(request, PartitionRequest):
        return ["cpu"]
    if isinstance(request, ConformanceRequest):
        lineups = ([*dict.fromkeys([*BUILT_IN, *offer])] for offer in offers)
        return max(lineups, key=len, default=[*BUILT_IN])
    own = [TARGETS[request.recipe.target].device or "cpu"]
    return own if can_run(own, offers) else ["cpu"]


def missing_worker(devices: Sequence[str], offers: Offers) -> str | None:
    """The worker that a job on these devices waits for, if none that is alive can take it."""
    if can_run(devices, offers):
        return None
    names = needed(devices)
    options = " ".join(f"--device {name}" for name in names)
    return f"a worker with {' and '.join(names)}: start one with `quantry worker {options}`"


def can_run(devices: Sequence[str], offers: Offers) -> bool:
    return any(set(needed(devices)) <= set(offer) for offer in offers)
