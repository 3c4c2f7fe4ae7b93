"""One piece of work for the engine, in terms of local files. This form is never stored."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from quantry.schemas.recipe import Recipe

JobKind = Literal["quantize", "profile", "compare"]

OnProgress = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole job that is done."""


class Task(BaseModel):
    """The inputs are named as in a job's request."""

    kind: JobKind
    recipe: Recipe
    model: Path
    candidate: Path | None = None
    dataset: Path | None = None
    evaluation: Path | None = None
    profile: Path | None = None
    output: Path | None = None


def external_data_of(output: Path) -> Path:
    """Where a written model's external data goes."""
    return output.with_name(f"{output.name}.data")


def dump_of(output: Path) -> Path:
    """Where the tensors that a recipe asks to dump go."""
    return output.with_name(f"{output.stem}.tensors.npz")
