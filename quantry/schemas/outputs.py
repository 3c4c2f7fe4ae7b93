"""How a recipe says to judge a model: budgets, overrides for some outputs, and timing."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Budget(BaseModel):
    """Limits that must hold on every output that they apply to."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sqnr_db: float | None = Field(
        default=None, description="Floor of signal over noise, in decibels."
    )
    cosine: float | None = Field(
        default=None, ge=-1, le=1, description="Floor of cosine similarity."
    )
    agreement: float | None = Field(
        default=None, ge=0, le=1, description="Floor of the share of decisions that stay the same."
    )
    accuracy_drop: float | None = Field(
        default=None, ge=-1, le=1, description="Ceiling of the accuracy lost: 0.01 is one point."
    )
    kl: float | None = Field(
        default=None, ge=0, description="Ceiling of the mean Kullback-Leibler divergence, in nats."
    )


class Boxes(BaseModel):
    """How to read a detector, for agreement by intersection over union."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    layout: Literal["dense", "dense-objectness", "list", "separate"] = Field(
        default="dense",
        description="What follows a box's four numbers: class scores (`dense`), an objectness and "
        "class scores, a score and a class (`list`), or nothing (`separate`).",
    )
    scores: str | None = Field(
        default=None, description="With `separate`: the output with the scores."
    )
    classes: str | None = Field(
        default=None, description="With `separate`: the output with class numbers."
    )
    format: Literal["cxcywh", "xyxy", "xywh"] | None = Field(
        default=None,
        description="By default `cxcywh` with a score a class, and `xyxy` with one a box.",
    )
    axis: Literal[-1, -2] | None = Field(
        default=None, description="The axis that one box lies along."
    )
    class_count: int | None = Field(
        default=None, ge=1, description="For heads with masks or key points after the class scores."
    )
    activation: Literal["sigmoid", "softmax"] | None = Field(
        default=None,
        description="For scores that are logits. `softmax` drops the last, empty, class.",
    )
    threshold: float = Field(
        default=0.25, ge=0, le=1, description="The least score of a detection."
    )
    iou: float = Field(default=0.5, gt=0, le=1, description="The least overlap of two that agree.")

    @model_validator(mode="after")
    def _names_go_with_separate(self) -> Self:
        if self.layout == "separate" and self.scores is None:
            raise ValueError("layout `separate` needs `scores`, the output that holds the scores")
        if self.layout != "separate" and (self.scores or self.classes):
            raise ValueError("`scores` and `classes` name other outputs: set layout `separate`")
        return self


class OutputRule(BaseModel):
    """Overrides for the outputs whose names match. For each field, the last match wins."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(description="An output's name, or a shell glob.")
    ignore: bool | None = Field(default=None, description="Neither measure nor judge it.")
    budget: Budget | None = Field(
        default=None, description="Replaces the recipe's limits, key by key."
    )
    class_axis: int | None = Field(
        default=None, description="The axis that holds one score a class."
    )
    mask: str | None = Field(
        default=None, description="An input that is not 0 at positions that count."
    )
    boxes: Boxes | None = None


class Benchmark(BaseModel):
    """Where latency is measured: by default on the first sample, on one thread."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    threads: int = Field(default=1, ge=1, le=1024)
    shapes: dict[str, list[Annotated[int, Field(ge=0)]]] = {}
