"""How much memory the engine may still take."""

import ctypes
from contextvars import ContextVar

import psutil

from quantry.hosting.cgroups import own_memory

memory_limit: ContextVar[int | None] = ContextVar("memory_limit", default=None)
"""The bytes that the engine may use, where it is allowed less than the machine has."""


def spare_memory() -> int:
    """The bytes that the engine can take before it reaches its limit or the machine's."""
    available, limit = psutil.virtual_memory().available, memory_limit.get()
    if limit is None:
        return available
    return max(0, min(available, limit - own_memory(psutil.Process())))


def give_back_memory() -> None:
    """Return freed memory to the system, which glibc would keep in pieces too small to use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
