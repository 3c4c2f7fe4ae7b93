"""What a job found."""

from typing import Annotated, Literal, Self

from pydantic import Field, WrapValidator

from quantry.catalog.forms import Form
from quantry.schemas.kernels import Kernels
from quantry.schemas.limit_checks import LimitCheck, derive_checks
from quantry.schemas.measurements import (
    Device,
    Latency,
    Offload,
    OutputMetrics,
    Reported,
    Requirements,
    Size,
)
from quantry.schemas.partition import Regions
from quantry.schemas.recipe import Recipe
from quantry.schemas.recipe_limits import without_limits
from quantry.schemas.task_report import OwnCheck, TaskReport

Verdict = Literal["passed", "failed", "unverified"]

ReportedRecipe = Annotated[Recipe, WrapValidator(without_limits)]
_CHECKS = "These are all the limits that were checked, with the deciding one first."

_OFFLOAD = "On an accelerator that says so, this is how much of the model it takes."
_TIMES_ALONE = (
    "Where the float model was too large to time, these are the result's own milliseconds: for a "
    "`whole` sample, or for a language model's `first_token` and `next_token`."
)


class Notice(Reported):
    """Something the user should know, with a stable code."""

    code: str = Field(description="The code is stable, so programs can rely on it.")
    message: str = Field(description="The message says what was found, and what to do.")


class Histogram(Reported):
    """Counts in equal bins from `low` to `high`."""

    low: float = Field(description="The first bin starts here.")
    high: float = Field(description="The last bin ends here.")
    counts: list[int] = Field(description="Each bin holds this many values.")


class Layer(Reported):
    """One node's form, parameters and error, or why it stayed in float."""

    name: str = Field(description="This is the node's name.")
    part: str | None = Field(
        default=None, description="In a model of several files, the node is in this one."
    )
    op: str = Field(description="This is the node's operator type.")
    form: Form = Field(description="The form says how its weights are stored and how it computes.")
    reason: str | None = Field(
        default=None, description="This says why it does not compute in integers."
    )
    kernel: str | None = Field(
        default=None,
        description="The runtime runs it as this operator, after optimising the graph.",
    )
    steps: list[str] = Field(default=[], description="These refinements were kept for it.")
    parameters: dict[str, int | float | str] = Field(
        default={}, description="These are its bits, scales and zero points."
    )
    sqnr_db: float | None = Field(
        default=None,
        description="This is the SQNR of its own error, given the float model's input.",
    )
    accumulated_sqnr_db: float | None = Field(
        default=None, description="This is the SQNR at its output in the quantized model."
    )
    range: tuple[float, float] | None = Field(
        default=None, description="This is the range that its input is quantized to, or else spans."
    )
    clipped: float | None = Field(
        default=None, description="This share of its input lies outside that range."
    )
    histogram: Histogram | None = Field(
        default=None, description="This shows how the values of its input are spread."
    )


class Candidate(Reported):
    """A model that the search built and measured on the search samples."""

    name: str = Field(description="The name tells it apart within this search.")
    forms: dict[str, int] = Field(description="This says how many layers take each form.")
    sqnr_db: float | None = Field(description="This is the SQNR of its worst output.")
    within_budget: bool = Field(
        description="This is true if it met the budget on the search samples."
    )
    deciding: LimitCheck | None = Field(
        default=None, description="This is the limit that it missed by most, or came nearest to."
    )
    figures: dict[str, float] = Field(
        default={}, description="This is its worst figure for each metric that the budget names."
    )
    lost: str | None = Field(default=None, description="These words say why it was not chosen.")
    bytes: int = Field(description="This is the size of its file.")
    ms: float | None = Field(default=None, description="One run takes this many milliseconds.")
    speedup: float | None = Field(
        default=None, description="It is this many times as fast as the float model."
    )
    frontier: bool = Field(
        default=False, description="This is true if no other is at least as good in every way."
    )
    chosen: bool = Field(
        default=False, description="This is true of the candidate that became the result."
    )
    recipe: ReportedRecipe = Field(description="This recipe builds the candidate again.")


class Search(Reported):
    """What `auto` tried."""

    candidates: list[Candidate] = Field(description="These models were built and measured.")
    blame: list[str] = Field(default=[], description="These layers cost the most accuracy.")
    timed_out: bool = Field(
        default=False, description="This is true if `time_limit` cut the search short."
    )


class Verification(Reported):
    """What running the same file on one further device showed."""

    device: Device = Field(description="The model was verified on this runtime and hardware.")
    verdict: Verdict = Field(description="This is the verdict on this device alone.")
    faults: list[str] = Field(
        default=[], description="Each of these sentences gives one reason why it failed."
    )
    outputs: list[OutputMetrics] = Field(
        description="These are the metrics of each output that is not ignored."
    )
    checks: list[LimitCheck] = Field(default=[], description=_CHECKS)
    latency: Latency | None = Field(
        default=None,
        description="This compares the two models' speeds. It is null if they were not timed.",
    )
    times_ms: dict[str, float] = Field(default={}, description=_TIMES_ALONE)
    offload: Offload | None = Field(default=None, description=_OFFLOAD)
    kernels: Kernels = Field(
        description="This says whether the device computes what the quantized graph says."
    )


class TargetCheck(Reported):
    """How the model stands against its target's rules."""

    name: str = Field(description="This is the target's name.")
    simulated: bool = Field(
        description="This is true if the model ran on another device, so that it has no latency."
    )
    violations: list[str] = Field(
        default=[],
        description="Each of these sentences names a rule that the model breaks, and fails it.",
    )
    shapes: dict[str, list[int]] = Field(
        default={}, description="The target needs fixed shapes, so these inputs were given some."
    )
    built_by: str | None = Field(
        default=None, description="The target's own compiler built the model, and this names it."
    )


class SampleCounts(Reported):
    """How many samples served each purpose. No sample served two."""

    calibration: int = Field(
        default=0, description="This many samples set the quantization parameters."
    )
    search: int = Field(
        default=0, description="This many samples compared the search's candidates."
    )
    verdict: int = Field(default=0, description="This many unseen samples gave the verdict.")


class Report(Reported):
    """The result of a `quantize` or `compare` job."""

    version: int = Field(default=1, description="This is the version of the report's format.")
    verdict: Verdict = Field(
        description="The verdict is `passed` if the model met its budget on unseen samples, "
        "`failed` if it did not, and `unverified` if that could not be checked."
    )
    summary: str = Field(description="This is the result in words.")
    outputs: list[OutputMetrics] = Field(
        description="These are the metrics of each output that is not ignored."
    )
    checks: list[LimitCheck] = Field(default=[], description=_CHECKS)
    deciding: LimitCheck | None = Field(
        default=None,
        description="This is the limit that was missed by most or, if all held, the nearest one. "
        "A stated limit goes before an implied one. It is null if no limit was checked.",
    )
    task: TaskReport | None = Field(
        default=None,
        description="This says how the model does at its task. It is null for a lone model that "
        "was judged on tensors.",
    )
    check: OwnCheck | None = Field(
        default=None, description="This says what the user's own evaluation found, if it ran."
    )
    size: Size = Field(description="This compares the two models' files.")
    latency: Latency | None = Field(
        description="This compares the two models' speeds. It is null if they were not timed."
    )
    times_ms: dict[str, float] = Field(default={}, description=_TIMES_ALONE)
    offload: Offload | None = Field(default=None, description=_OFFLOAD)
    kernels: Kernels = Field(
        description="This says whether the device computes what the quantized graph says."
    )
    device: Device = Field(description="The model was verified on this runtime and hardware.")
    requires: Requirements | None = Field(
        default=None, description="This is the oldest runtime that will do for the model."
    )
    verifications: list[Verification] = Field(
        default=[], description="These are the findings on each further device."
    )
    target: TargetCheck = Field(
        description="This says how the model stands against its target's rules."
    )
    samples: SampleCounts = Field(description="This says how many samples served each purpose.")
    verdict_fingerprint: str | None = Field(
        default=None,
        description="This hash is equal in two reports that were judged on the same samples.",
    )
    layers: list[Layer] = Field(
        default=[], description="These give each layer's form and error, or why it stayed in float."
    )
    regions: Regions | None = Field(
        default=None, description="These parts of the graph compute in integers throughout."
    )
    search: Search | None = Field(
        default=None, description="This says what `auto` tried. It is null for a named scheme."
    )
    recipe: ReportedRecipe = Field(
        description="This is the recipe as resolved. With the same data it builds this model again."
    )
    warnings: list[Notice] = Field(
        default=[], description="These are things that the user should know."
    )

    def with_checks(self) -> Self:
        """Returns a copy with `checks` and `deciding`, which are derived where they are lacking."""
        checks = self.checks or derive_checks(self.outputs)
        verifications = [
            one.model_copy(update={"checks": one.checks or derive_checks(one.outputs)})
            for one in self.verifications
        ]
        found = {"checks": checks, "deciding": next(iter(checks), None)}
        return self.model_copy(update=found | {"verifications": verifications})


class ProfileReport(Reported):
    """The result of a `profile` job."""

    version: int = Field(default=1, description="This is the version of the report's format.")
    summary: str = Field(description="This is the result in words.")
    fingerprint: str = Field(description="This hash identifies the model that the profile is for.")
    tensors: int = Field(description="The profile has statistics of this many tensors.")
    samples: SampleCounts = Field(description="This says how many samples served each purpose.")
    warnings: list[Notice] = Field(
        default=[], description="These are things that the user should know."
    )
