"""The memory and the disk that quantizing a large model takes, estimated before any work."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from quantry.catalog.forms import FORMS
from quantry.catalog.schemes import SCHEMES
from quantry.engine.compute.memory import spare_memory
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.partitions.blocks import is_large
from quantry.errors import QuantryError
from quantry.schemas.recipe import Recipe

_log = logging.getLogger(__name__)
# These are judgements, on the low side of what benchmarks/large.py measures, so that no job is
# refused that would have fitted. A loaded weight also has a share of a float32 scale.
_SCALE_BYTES = 1 / 8
_COPIES_OF_A_LAYER, _COPIES_OF_THE_RESULT = 2, 3


@dataclass(frozen=True)
class Room:
    """The bytes that a job needs, besides those of its upload and of the engine itself."""

    memory: int
    disk: int


def estimate_room(models: Sequence[ir.Model], recipe: Recipe) -> Room:
    """The verdict loads the whole result, and solving holds one layer. The rest is on disk."""
    sizes = [tensor.size for model in models for tensor in stored_tensors(model)]
    bits = max(min(FORMS[form].weights.bits for form in SCHEMES[recipe.scheme].forms), 2)
    result = sum(sizes) * (bits / 8 + _SCALE_BYTES)
    solved = sum(sizes) * (1 + 4 * bool(recipe.rotate))
    return Room(
        memory=round(max(result, _COPIES_OF_A_LAYER * 4 * max(sizes))),
        disk=round(solved + _COPIES_OF_THE_RESULT * result),
    )


def require_room(models: Sequence[ir.Model], recipe: Recipe, scratch: Path) -> None:
    """Refuse a job on a large model that cannot fit this machine."""
    if not any(map(is_large, models)):
        return
    room = estimate_room(models, recipe)
    memory, disk = spare_memory(), shutil.disk_usage(scratch).free
    _log.info("The job needs at least %s of memory and %s of disk.", *map(_gb, vars(room).values()))
    if room.memory > memory:
        raise QuantryError(
            "memory_limit",
            f"The job needs at least {_gb(room.memory)} of memory, and may have {_gb(memory)}. "
            "Choose a scheme of fewer bits, or give it more memory, which for a worker is "
            "QUANTRY_JOB_MEMORY_BYTES.",
        )
    if room.disk > disk:
        raise QuantryError(
            "disk_full",
            f"The job needs at least {_gb(room.disk)} of disk, and {_gb(disk)} is free. Free some, "
            "or set TMPDIR to a folder on a larger disk.",
        )


def _gb(size: int) -> str:
    return f"{size / 1e9:,.2f} GB"
