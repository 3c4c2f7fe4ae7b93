"""The clocks that the engine times models by, which whoever runs it may replace."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    """Sources of time, in seconds. Tests give a fake one, so that no result depends on speed."""

    wall: Callable[[], float] = time.perf_counter
    thread: Callable[[], float] = time.thread_time
    """The time that the calling thread has spent on a core."""
    times_kernels: bool = True
    """The runtime's profiler may be trusted for single layers. If not, estimates are used."""


_REAL = Clock()
current_clock: ContextVar[Clock] = ContextVar("current_clock", default=_REAL)
"""The clock of each job that starts in this context."""
