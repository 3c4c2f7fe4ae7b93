"""The variables of a process that runs the engine."""

import os

# The engine reads untrusted files, so it gets what the libraries need and no credentials.
_PASSED_ON = (
    "HOME",
    "LANG",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PATH",
    "PYTHONPATH",
    "TZ",
    "XDG_CACHE_HOME",
)
_PASSED_PREFIXES = (
    *("LC_", "MKL_", "NUMBA_", "OMP_", "OPENBLAS_"),
    *("CUDA_", "CUPY_", "ONEDNN_", "ORT_TENSORRT_"),
)


def child_environment() -> dict[str, str]:
    """Return the variables that a process which runs the engine may have."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED_ON or name.startswith(_PASSED_PREFIXES)
    }
