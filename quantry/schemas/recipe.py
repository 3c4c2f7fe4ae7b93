"""What a user asks for. Every field is optional, and an unknown one is refused."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from quantry.catalog.forms import Form
from quantry.catalog.schemes import SCHEMES, RuleScheme, Scheme
from quantry.catalog.targets import BlockSize, Symmetry, TargetName
from quantry.schemas.inputs import InputRule
from quantry.schemas.outputs import Benchmark, Budget, OutputRule

Goal = Literal["latency", "size"]
Calibration = Literal["mse", "minmax", "percentile", "entropy"]
Count = Annotated[int, Field(ge=1)]


class Rule(BaseModel):
    """An exception for some nodes, by name, operator type or both. The last match wins."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str | None = Field(None, description="A node's name, or a shell glob.")
    op: str | None = Field(None, description="An operator type, or a shell glob.")
    scheme: RuleScheme | None = None
    form: Form | None = Field(None, description="One exact form, as a report's `layers` name it.")
    calibration: Calibration | None = None
    symmetry: Symmetry | None = None
    block_size: BlockSize | None = None

    @model_validator(mode="after")
    def _matches_and_sets_something(self) -> Self:
        if self.name is None and self.op is None:
            raise ValueError("a rule needs `name` or `op`, to say which nodes it is for")
        if self.scheme and self.form:
            raise ValueError("a rule takes `scheme` or `form`, not both")
        if not (self.scheme or self.form or self.calibration or self.symmetry or self.block_size):
            raise ValueError("a rule needs something to set, such as `scheme`")
        return self


class SampleLimits(BaseModel):
    """The most samples to use for each purpose."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    calibration: Count | None = None
    search: Count | None = None
    verdict: Count | None = None


class Recipe(BaseModel):
    """How to quantize a model, and how to judge the result."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    scheme: Scheme = "auto"
    target: TargetName = "cpu"
    goal: Goal = Field("latency", description="What `auto` makes smallest within the budget.")
    budget: Budget | None = Field(
        None, description="By default `sqnr_db` 25 for `auto`, and 15 for a named scheme."
    )
    outputs: list[OutputRule] = []
    calibration: Calibration = "mse"
    symmetry: Symmetry | None = Field(
        None, description="Of static activations. By default `asymmetric`, if the target has it."
    )
    block_size: BlockSize | None = Field(
        None, description="Weights that share a scale. By default 32, if the target has it."
    )
    rules: list[Rule] = []
    inputs: list[InputRule] = []
    benchmark: Benchmark = Benchmark()
    samples: SampleLimits = SampleLimits()
    time_limit: float | None = Field(
        None, gt=0, description="Seconds after which the search stops with the best so far."
    )
    dump: list[str] = Field(
        [], description="Tensors, by name or glob, whose float and quantized values are saved."
    )


def default_budget(scheme: Scheme) -> Budget:
    """The budget of a recipe that sets none."""
    return Budget(sqnr_db=SCHEMES[scheme].default_sqnr_db)
