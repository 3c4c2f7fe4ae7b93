"""Compiling a loop with numba, wherever the package is installed."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `njit`, and the machine code is kept on disk if numba finds a folder to write in."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # the package's folder and the user's home are both read-only
            return njit(**options)(function)

    return decorate
