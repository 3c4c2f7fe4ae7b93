"""One piece of work for the engine, in terms of local files. This form is never stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from quantry.schemas.conformance import ConformanceReport
from quantry.schemas.partition import PartitionReport
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report

JobKind = Literal["quantize", "profile", "compare", "partition", "conformance"]
AnyReport = Report | ProfileReport | PartitionReport | ConformanceReport

REPORTS: dict[JobKind, type[AnyReport]] = {
    "quantize": Report,
    "profile": ProfileReport,
    "compare": Report,
    "partition": PartitionReport,
    "conformance": ConformanceReport,
}

DEFAULT_SEEDS = 50
MOST_SEEDS = 1000

OnProgress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done."""


class Task(BaseModel):
    """The inputs and the options are named as in a job's request."""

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
    """For the one file that `quantize` or `profile` makes."""
    folder: Path | None = None
    """For the many that `partition` or `conformance` may make. With none, they are not kept."""


OPTIONS = {"recipe", "devices", "ops", "ends", "runnable", "seeds", "dump_all"}
"""The fields that a task and a request share as they are."""


def external_data_of(output: Path) -> Path:
    """Where a written model's external data goes."""
    return output.with_name(f"{output.name}.data")


def dump_of(output: Path) -> Path:
    """Where the tensors that a recipe asks to dump go."""
    return output.with_name(f"{output.stem}.tensors.npz")
