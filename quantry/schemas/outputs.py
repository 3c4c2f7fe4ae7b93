"""How a recipe says to judge a model: budgets, overrides for some outputs, and timing."""

from pydantic import BaseModel, ConfigDict, Field


class Budget(BaseModel):
    """Limits that must hold on every output that they apply to."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sqnr_db: float | None = None
    cosine: float | None = Field(None, ge=-1, le=1)
    agreement: float | None = Field(None, ge=0, le=1)
    accuracy_drop: float | None = Field(None, ge=-1, le=1)
    kl: float | None = Field(None, ge=0)


class OutputRule(BaseModel):
    """Overrides for the outputs whose names match."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    ignore: bool = False
    budget: Budget | None = None
    class_axis: int | None = None
    mask: str | None = None


class Benchmark(BaseModel):
    """Where latency is measured: by default on the first sample, on one thread."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    threads: int = Field(1, ge=1, le=1024)
    shapes: dict[str, list[int]] = {}
