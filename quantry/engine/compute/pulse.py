"""A sign of life from inside long steps that cannot say how far they are."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[], None]] = ContextVar("listener", default=lambda: None)
"""Who hears the pulses of this thread."""


def pulse() -> None:
    """Say that one more piece of work is done."""
    listener.get()()
