"""What a job found."""

from typing import Literal, Self

from pydantic import Field

from quantry.catalog.forms import Form
from quantry.schemas.kernels import Kernels
from quantry.schemas.limit_checks import LimitCheck, derive_checks
from quantry.schemas.measurements import Device, Latency, OutputMetrics, Reported, Size
from quantry.schemas.partition import Regions
from quantry.schemas.recipe import Recipe

Verdict = Literal["passed", "failed", "unverified"]

_CHECKS = "These are all the limits that were checked, with the deciding one first."


class Notice(Reported):
    """Something the user should know, with a stable code."""

    code: str
    message: str


class Histogram(Reported):
    """Counts in equal bins from `low` to `high`."""

    low: float
    high: float
    counts: list[int]


class Layer(Reported):
    """One node's form, parameters and error, or why it stayed in float."""

    name: str
    op: str
    form: Form
    reason: str | None = Field(default=None, description="Why it does not compute in integers.")
    kernel: str | None = Field(
        default=None, description="The operator that runs it after optimisation."
    )
    steps: list[str] = Field(default=[], description="The refinements that were kept for it.")
    parameters: dict[str, int | float | str] = Field(default={})
    sqnr_db: float | None = Field(default=None, description="Its own error, given the float input.")
    accumulated_sqnr_db: float | None = Field(
        default=None, description="The error up to and with it."
    )
    range: tuple[float, float] | None = Field(default=None, description="Of its input.")
    clipped: float | None = Field(
        default=None, description="The share of inputs outside that range."
    )
    histogram: Histogram | None = Field(default=None, description="Of its input.")


class Candidate(Reported):
    """A model that the search built and measured on the search samples."""

    name: str
    forms: dict[str, int] = Field(description="How many layers take each form.")
    sqnr_db: float | None = Field(description="Of the worst output.")
    within_budget: bool
    deciding: LimitCheck | None = Field(
        default=None, description="This is the limit that it missed by most, or came nearest to."
    )
    bytes: int
    ms: float | None = None
    speedup: float | None = None
    frontier: bool = Field(default=False, description="No other is at least as good in every way.")
    chosen: bool = False
    recipe: Recipe = Field(description="Builds this candidate.")


class Search(Reported):
    """What `auto` tried."""

    candidates: list[Candidate]
    blame: list[str] = Field(default=[], description="The layers that cost the most accuracy.")
    timed_out: bool = False


class Verification(Reported):
    """The same file on one further device."""

    device: Device
    verdict: Verdict
    faults: list[str] = Field(default=[])
    outputs: list[OutputMetrics]
    checks: list[LimitCheck] = Field(default=[], description=_CHECKS)
    latency: Latency | None = None
    kernels: Kernels


class TargetCheck(Reported):
    """The model against its target's rules."""

    name: str
    simulated: bool = Field(description="It ran on another device, so it has no latency.")
    violations: list[str] = Field(default=[])


class SampleCounts(Reported):
    """No sample is in two of these."""

    calibration: int = 0
    search: int = 0
    verdict: int = 0


class Report(Reported):
    """The result of a `quantize` or `compare` job."""

    version: int = 1
    verdict: Verdict
    summary: str
    outputs: list[OutputMetrics]
    checks: list[LimitCheck] = Field(default=[], description=_CHECKS)
    deciding: LimitCheck | None = Field(
        default=None,
        description="This is the limit that was missed by most or, if all held, the nearest one. "
        "It is null if no limit was checked.",
    )
    size: Size
    latency: Latency | None
    kernels: Kernels
    device: Device
    verifications: list[Verification] = Field(default=[])
    target: TargetCheck
    samples: SampleCounts
    verdict_fingerprint: str | None = Field(
        default=None, description="Equal in two reports that were judged on the same samples."
    )
    layers: list[Layer] = Field(default=[])
    regions: Regions | None = None
    search: Search | None = None
    recipe: Recipe = Field(description="As resolved: with the same data it builds this model.")
    warnings: list[Notice] = Field(default=[])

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

    version: int = 1
    summary: str
    fingerprint: str
    tensors: int
    samples: SampleCounts
    warnings: list[Notice] = Field(default=[])
