"""The time and memory that a job may use, and watching an engine's processes for them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from quantry.hosting.cgroups import memory_bytes, own_memory
from quantry.hosting.settings import Settings
from quantry_workers.failures import over_limit, stalled

# Judgements, not tuned. The worker and the system need some of the memory. Finding a process's
# descendants reads all of /proc, so it is done seldom. Threads that only wake to wait again use far
# less CPU time than counts as a sign of life.
_MEMORY_SHARE = 0.9
_CENSUS_SECONDS = 1
_SIGN_OF_LIFE_SECONDS = 0.1


@dataclass(frozen=True)
class JobLimits:
    """The time and memory that one job's engine may use."""

    seconds: float
    memory_bytes: int
    stall_seconds: float | None
    """How long the engine may use no CPU time, or None where it may wait long for a GPU."""


def job_memory_bytes(settings: Settings) -> int:
    """Return the memory that one job may use: as set, or an equal share of the machine's."""
    return settings.job_memory_bytes or int(memory_bytes() * _MEMORY_SHARE / settings.concurrency)


class Meter:
    """Holds a process, together with its descendants, to a job's limits."""

    def __init__(self, process: psutil.Process, limits: JobLimits) -> None:
        self._process = process
        self._limits = limits
        self._family = [process]
        self._started = self._counted = self._last_busy = time.monotonic()
        self._cpu_seconds = 0.0

    def check(self) -> None:
        """Raise a JobFailure if the processes have passed a limit."""
        now, limits = time.monotonic(), self._limits
        if now > self._counted + _CENSUS_SECONDS:
            with suppress(psutil.Error):
                self._family = [self._process, *self._process.children(recursive=True)]
            self._counted = now
        if now > self._started + limits.seconds:
            raise over_limit("time_limit", f"{limits.seconds:g} s", "QUANTRY_JOB_SECONDS")
        # Polled, because ONNX Runtime's threads hang under a limit on address space.
        if self._total(own_memory) > limits.memory_bytes:
            megabytes = f"{limits.memory_bytes / 1e6:,.0f} MB"
            raise over_limit("memory_limit", megabytes, "QUANTRY_JOB_MEMORY_BYTES")
        cpu_seconds = self._total(lambda process: sum(process.cpu_times()[:4]))
        if abs(cpu_seconds - self._cpu_seconds) > _SIGN_OF_LIFE_SECONDS:
            self._cpu_seconds, self._last_busy = cpu_seconds, now
        if limits.stall_seconds and now > self._last_busy + limits.stall_seconds:
            raise stalled(limits.stall_seconds)

    def _total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in self._family:
            with suppress(psutil.Error):
                total += measure(process)
        return total
