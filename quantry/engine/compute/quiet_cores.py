"""Where whoever runs the engine can keep other work away from a measurement of time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

keep_quiet: ContextVar[Callable[[int], AbstractContextManager[object]]] = ContextVar(
    "keep_quiet", default=nullcontext
)
"""Gives, for a number of threads, a context in which they have cores to themselves."""
