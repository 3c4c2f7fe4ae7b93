"""Quantry quantizes ONNX models and proves the result.

`quantize`, `compare`, `profile`, `partition` and `conformance` run a job in this process. A
`Client` has methods of the same names, which run the job on a service. A `Session` runs a model,
and `record` captures samples from a program of your own.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from quantry.errors import (
    ConflictError,
    InputError,
    JobCanceledError,
    JobFailedError,
    JobInputError,
    NotFoundError,
    QuantryError,
    RateLimitedError,
    UnauthorizedError,
    UnavailableError,
)

if TYPE_CHECKING:
    from quantry.api.local import compare, conformance, partition, profile, quantize
    from quantry.api.session import Session
    from quantry.client import Client
    from quantry.recording import record
    from quantry.schemas.job import Job
    from quantry.schemas.recipe import Recipe
    from quantry.schemas.report import Report

# ONNX Runtime reads this when it is imported, and every path to that import starts here.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# With this on, a model's metadata could set session options, some of which write files.
os.environ["ORT_LOAD_CONFIG_FROM_MODEL"] = "0"

__all__ = [
    "Client",
    "ConflictError",
    "InputError",
    "Job",
    "JobCanceledError",
    "JobFailedError",
    "JobInputError",
    "NotFoundError",
    "QuantryError",
    "RateLimitedError",
    "Recipe",
    "Report",
    "Session",
    "UnauthorizedError",
    "UnavailableError",
    "compare",
    "conformance",
    "partition",
    "profile",
    "quantize",
    "record",
]

_LAZY = {
    "Client": "quantry.client",
    "Job": "quantry.schemas.job",
    "Recipe": "quantry.schemas.recipe",
    "Report": "quantry.schemas.report",
    "Session": "quantry.api.session",
    "compare": "quantry.api.local",
    "conformance": "quantry.api.local",
    "partition": "quantry.api.local",
    "profile": "quantry.api.local",
    "quantize": "quantry.api.local",
    "record": "quantry.recording",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'quantry' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)
