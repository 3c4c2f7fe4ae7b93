"""Matching a job's devices with those of the live workers."""

from collections.abc import Sequence

from quantry.catalog.targets import TARGETS
from quantry.schemas.devices import BUILT_IN, needed
from quantry.schemas.job import ConformanceRequest, JobRequest, PartitionRequest
from quantry.schemas.worker import Worker


def devices_for(request: JobRequest, workers: Sequence[Worker]) -> list[str]:
    """Those that it names, which are binding, or else the best that can be had now."""
    if request.devices:
        return list(dict.fromkeys(request.devices))
    if isinstance(request, PartitionRequest):
        return ["cpu"]
    if isinstance(request, ConformanceRequest):
        offers = ([*dict.fromkeys([*BUILT_IN, *worker.devices])] for worker in workers)
        return max(offers, key=len, default=[*BUILT_IN])
    own = [TARGETS[request.recipe.target].device or "cpu"]
    return own if _can_run(own, workers) else ["cpu"]


def missing_worker(devices: Sequence[str], workers: Sequence[Worker]) -> str | None:
    """The worker that a job on these devices waits for, if none that is alive can take it."""
    if _can_run(devices, workers):
        return None
    names = needed(devices)
    options = " ".join(f"--device {name}" for name in names)
    return f"a worker with {' and '.join(names)}: start one with `quantry worker {options}`"


def _can_run(devices: Sequence[str], workers: Sequence[Worker]) -> bool:
    return any(set(needed(devices)) <= set(worker.devices) for worker in workers)
