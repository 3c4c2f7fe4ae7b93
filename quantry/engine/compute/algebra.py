"""Where the heavy algebra runs: the same code, on numpy's arrays or on CuPy's."""

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from quantry.engine.compute.memory import spare_memory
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
    spare_memory: Callable[[], int] = spare_memory
    """The bytes that are left where its arrays are."""
    raising: Callable[[], AbstractContextManager[object]] = nullcontext
    """Gives a context in which a failed factorisation raises `LinAlgError`."""
    compile: Callable[[str, str], Any] | None = None
    """Makes a kernel of CUDA source and a function's name."""


def gpu_algebra(warn: Callable[[str, str], None]) -> Algebra:
    """CuPy if it is installed, and otherwise numpy with a warning."""
    try:
        cupy = importlib.import_module("cupy")
    except ImportError:
        warn("no_cupy", "CuPy is not installed, so the engine's algebra ran on the CPU.")
        return Algebra()
    return Algebra(
        cupy,
        cupy.asnumpy,
        in_main_memory=False,
        spare_memory=lambda: int(
            cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        ),
        raising=partial(importlib.import_module("cupyx").errstate, linalg="raise"),
        compile=cache(cupy.RawKernel),
    )
