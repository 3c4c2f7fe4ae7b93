"""One piece of work for the engine, in terms of local files. It is never stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.partition import PartitionReport
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report

JobKind = Literal["quantize", "profile", "compare", "partition", "conformance"]
JUDGING_KINDS: tuple[JobKind, ...] = ("quantize", "compare")
"""The kinds that give a verdict on a model, and so can use the devices of other machines."""

AnyReport = Report | ProfileReport | PartitionReport | ConformanceReport

REPORTS: dict[JobKind, type[AnyReport]] = {
    "quantize": Report,
    "profile": ProfileReport,
    "compare": Report,
    "partition": PartitionReport,
    "conformance": ConformanceReport,
}

# Both are judgements, not tuned: the default conformance job should be quick enough to run often,
# and the largest should not hold a worker for long.
DEFAULT_SEEDS = 50
MOST_SEEDS = 1000

EARLIER_CHECKPOINTS = "earlier"
"""The folder, within a task's `checkpoints`, for those of an earlier job."""
PASSING_CHECKPOINT = ".passing"
"""The suffix of a checkpoint that is replaced as the job goes on, and is no use after it."""

OnProgress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done."""


class Task(BaseModel):
    """A job as the engine gets it: a request's fields, with local paths in place of ids."""

    kind: JobKind
    model: Path | None = None
    candidate: Path | None = None
    dataset: Path | None = None
    evaluation: Path | None = None
    profile: Path | None = None

    recipe: Recipe = Recipe()
    devices: list[str] = []
    ops: list[str] = []
    ends: list[str] = []
    runnable: bool = False
    seeds: int = DEFAULT_SEEDS
    dump_all: bool = False

    output: Path | None = None
    """Where `quantize` writes its model, or `profile` its profile."""
    folder: Path | None = None
    """Where `partition` or `conformance` writes its files. Without one, they are not kept."""
    checkpoints: Path | None = None
    """Where `quantize` saves its work as it goes, and finds what was saved before."""


OPTIONS = {"recipe", "devices", "ops", "ends", "runnable", "seeds", "dump_all"}
"""The fields that a task and a request share as they are."""


def external_data_of(output: Path) -> Path:
    """Give the path of the external data of a model that is written to `output`."""
    return output.with_name(f"{output.name}.data")


def dump_of(output: Path) -> Path:
    """Give the path of the tensors that a recipe asks to dump, beside the model `output`."""
    return output.with_name(f"{output.stem}.tensors.npz")
