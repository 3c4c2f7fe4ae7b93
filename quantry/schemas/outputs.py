"""How a recipe says to judge a model: budgets, overrides for some outputs, and timing."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    create_model,
    model_validator,
)

from quantry.catalog.metrics import BUDGET_METRICS, MetricRow
from quantry.schemas.recipe_limits import MOST_AXES, MOST_ENTRIES, AtMost, Name


def _unless_false(kind: Any) -> BeforeValidator:
    """Validates anything but false as this type alone, so that a mistake gets one plain error."""
    adapter = TypeAdapter(kind)
    return BeforeValidator(
        lambda value: value if value is False else adapter.validate_python(value)
    )


_Shape = Annotated[list[Annotated[int, Field(ge=0)]], AtMost(MOST_AXES)]
_GUESSED = ("class_axis", "threshold", "mask")
_IN_EVERY_DUMP = {"ignore", "budget", "class_axis", "mask", "boxes"}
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
    scores: Name | None = Field(
        default=None, description="With layout `separate`, this output holds the scores."
    )
    classes: Name | None = Field(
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
    """Overrides for the outputs whose names match. For each field, the last match wins.

    `class_axis`, `threshold` and `mask` are guessed if they are left out. False turns a guess off,
    and so does null, except in a rule that lists every field, as a report's recipe does.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    name: Name = Field(description="This is an output's name, or a shell glob.")
    ignore: bool | None = Field(
        default=None, description="If true, the output is neither measured nor judged."
    )
    budget: Budget | None = Field(
        default=None, description="These limits replace the recipe's, key by key."
    )
    class_axis: Annotated[int | Literal[False], _unless_false(int)] | None = Field(
        default=None,
        description="This axis holds one score for each class. False says that none does.",
    )
    threshold: Annotated[float | Literal[False], _unless_false(float)] | None = Field(
        default=None,
        description="Each value is a score that decides yes above this threshold, and no "
        "otherwise. False says that the values decide nothing.",
    )
    mask: Annotated[Name | Literal[False], _unless_false(Name)] | None = Field(
        default=None,
        description="This input is 0 at the positions that are left out. False makes every "
        "position count.",
    )
    boxes: Boxes | None = Field(default=None, description="This says how to read a detector.")

    @model_validator(mode="before")
    @classmethod
    def _null_turns_a_guess_off(cls, given: Any) -> Any:
        """Reads a null as false, except in a dump of every field, where it means "not given"."""
        if not isinstance(given, dict) or given.keys() >= _IN_EVERY_DUMP:
            return given
        return given | {key: False for key in _GUESSED if given.get(key, True) is None}


class Benchmark(BaseModel):
    """Where latency is measured: by default on the first sample, on one thread."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    threads: int = Field(
        default=1, ge=1, le=1024, description="The models run on this many threads."
    )
    shapes: Annotated[dict[Name, _Shape], AtMost(MOST_ENTRIES)] = Field(
        default={}, description="These are the shapes to time, by an input's name or a shell glob."
    )
    prompt_tokens: int | None = Field(
        default=None,
        ge=1,
        le=8192,
        description="A language model is timed, and made fast, on a prompt of this many tokens.",
    )
    answer_tokens: int | None = Field(
        default=None, ge=1, le=1024, description="It then decodes this many tokens, one at a time."
    )
    load_float: bool | None = Field(
        default=None,
        description="This says whether the float model is loaded whole, which timing it needs. By "
        "default it is, if it takes at most 1.25 GB in float32.",
    )
