"""How a recipe says to judge a model: budgets, overrides for some outputs, and timing."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from quantry.catalog.metrics import BUDGET_METRICS, MetricRow

_SHARES = {"%": " 0.99 is 99%.", "pt": " 0.01 is one percentage point."}


def _limit_field(row: MetricRow) -> Any:
    description = f"{row.description}{_SHARES.get(row.unit, '')} This limit is a {row.bound}."
    return float | None, Field(default=None, ge=row.least, le=row.most, description=description)


# A budget has a field for each of the catalog's rows, which mypy cannot follow.
if TYPE_CHECKING:
    _Limits = BaseModel
else:
    _Limits = create_model(
        "_Limits", **{name: _limit_field(row) for name, row in BUDGET_METRICS.items()}
    )


class Budget(_Limits):
    """Limits that must hold on every output that they apply to, such as `sqnr_db=25`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    if TYPE_CHECKING:

        def __init__(self, **limits: float | None) -> None: ...

        def __getattr__(self, metric: str) -> float | None: ...


class Boxes(BaseModel):
    """How to read a detector, for agreement by intersection over union."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    layout: Literal["dense", "dense-objectness", "list", "separate"] = Field(
        default="dense",
        description="This says what follows a box's four numbers: class scores (`dense`), an "
        "objectness and class scores, a score and a class (`list`), or nothing (`separate`).",
    )
    scores: str | None = Field(
        default=None, description="With layout `separate`, this output holds the scores."
    )
    classes: str | None = Field(
        default=None, description="With layout `separate`, this output holds the class numbers."
    )
    format: Literal["cxcywh", "xyxy", "xywh"] | None = Field(
        default=None,
        description="This is the order of a box's numbers. The default is `cxcywh` where each "
        "class has a score, and `xyxy` where each box has one.",
    )
    axis: Literal[-1, -2] | None = Field(
        default=None, description="The numbers of one box lie along this axis."
    )
    class_count: int | None = Field(
        default=None,
        ge=1,
        description="Give the number of classes if masks or key points follow their scores.",
    )
    activation: Literal["sigmoid", "softmax"] | None = Field(
        default=None,
        description="Set this if the scores are logits. `softmax` drops the last, empty, class.",
    )
    threshold: float = Field(
        default=0.25, ge=0, le=1, description="A box counts as a detection from this score on."
    )
    iou: float = Field(
        default=0.5, gt=0, le=1, description="Two detections agree if they overlap by this much."
    )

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

    name: str = Field(description="This is an output's name, or a shell glob.")
    ignore: bool | None = Field(
        default=None, description="If true, the output is neither measured nor judged."
    )
    budget: Budget | None = Field(
        default=None, description="These limits replace the recipe's, key by key."
    )
    class_axis: int | None = Field(
        default=None, description="This axis holds one score for each class."
    )
    mask: str | None = Field(
        default=None, description="This input is 0 at the positions that are left out."
    )
    boxes: Boxes | None = Field(default=None, description="This says how to read a detector.")


class Benchmark(BaseModel):
    """Where latency is measured: by default on the first sample, on one thread."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    threads: int = Field(
        default=1, ge=1, le=1024, description="The models run on this many threads."
    )
    shapes: dict[str, list[Annotated[int, Field(ge=0)]]] = Field(
        default={}, description="These are the shapes to time, by an input's name or a shell glob."
    )
