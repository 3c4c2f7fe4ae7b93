"""Where the heavy algebra runs: the same code, on numpy's arrays or on CuPy's."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class Algebra:
    """An array library, and the way back from its arrays to numpy's."""

    xp: Any = np
    """numpy, or a module with its interface."""
    fetch: Callable[[Any], Array] = np.asarray
    """Brings an array back to main memory, as `xp.asarray` takes it away."""
    in_main_memory: bool = True
    """Compiled loops and LAPACK can work on its arrays."""


def gpu_algebra(warn: Callable[[str, str], None]) -> Algebra:
    """CuPy if it is installed, and otherwise numpy with a warning."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        warn("no_cupy", "CuPy is not installed, so the engine's algebra ran on the CPU.")
        return Algebra()
    return Algebra(cupy, cupy.asnumpy, in_main_memory=False)
