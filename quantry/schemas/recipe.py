"""What a user asks for. Every field is optional, and an unknown one is refused."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)

from quantry.catalog.forms import Form
from quantry.catalog.runtimes import OLDEST, number
from quantry.catalog.schemes import SCHEMES, RuleScheme, Scheme
from quantry.catalog.targets import TARGETS, BlockSize, Symmetry, Target, TargetName
from quantry.catalog.tasks import TaskName
from quantry.schemas.inputs import Columns, InputRule
from quantry.schemas.outputs import Benchmark, Budget, OutputRule
from quantry.schemas.recipe_limits import MOST_ENTRIES, MOST_RULES, AtMost, Name

Goal = Literal["latency", "size"]
Calibration = Literal["mse", "minmax", "percentile", "entropy"]
Count = Annotated[int, Field(ge=1)]


def _in_bytes(size: object) -> object:
    if not isinstance(size, str):
        return size
    if not re.fullmatch(r"\s*\d+(\.\d+)?\s*([kmgt]i?)?b?\s*", size, re.IGNORECASE):
        raise ValueError("a size is a number of bytes, or one with a unit, such as `1.5GB`")
    return int(TypeAdapter(ByteSize).validate_python(size.strip()))


Bytes = Annotated[int, Field(ge=1), BeforeValidator(_in_bytes)]


def _as_version(given: object) -> object:
    if isinstance(given, float):  # as YAML reads 1.20, and no release that is meant has one digit
        given = f"{given:.2f}"
    if not isinstance(given, str):
        return given
    version = given.strip().removeprefix("v")
    if not re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,3}(\.[0-9]{1,3})?", version):
        raise ValueError("give a version of ONNX Runtime, such as `1.18`")
    if number(version) < number(OLDEST):
        raise ValueError(f"the oldest release of ONNX Runtime that can be asked for is {OLDEST}")
    return version


RuntimeVersion = Annotated[str, BeforeValidator(_as_version)]


class Rule(BaseModel):
    """An exception for some nodes, by name, operator type or both. The last match wins."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Name | None = Field(default=None, description="This is a node's name, or a shell glob.")
    op: Name | None = Field(default=None, description="This is an operator type, or a shell glob.")
    part: Name | None = Field(
        default=None, description="In a model's folder, the rule is only for this file, or glob."
    )
    scheme: RuleScheme | None = Field(
        default=None, description="The nodes take this scheme. `float` leaves them as they are."
    )
    form: Form | None = Field(
        default=None,
        description="The nodes take exactly this form, as a report's `layers` name it.",
    )
    calibration: Calibration | None = Field(
        default=None, description="This replaces the recipe's `calibration` for these nodes."
    )
    symmetry: Symmetry | None = Field(
        default=None, description="This replaces the recipe's `symmetry` for these nodes."
    )
    block_size: BlockSize | None = Field(
        default=None, description="This replaces the recipe's `block_size` for these nodes."
    )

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

    calibration: Count | None = Field(
        default=None, description="At most this many samples set the quantization parameters."
    )
    search: Count | None = Field(
        default=None, description="At most this many samples compare the search's candidates."
    )
    verdict: Count | None = Field(
        default=None, description="At most this many samples give the verdict."
    )


class Recipe(BaseModel):
    """How to quantize a model, and how to judge the result."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    scheme: Scheme = Field(
        default="auto",
        description="The scheme says how to quantize. `auto` searches for the best mix of forms "
        "within the budget.",
    )
    target: TargetName = Field(
        default="cpu", description="The model is made for this runtime and hardware."
    )
    runtime_version: RuntimeVersion | None = Field(
        default=None,
        description="The result must load and run well in this release of ONNX Runtime, such as "
        "`1.18`. By default it needs no newer a release than its speed does.",
    )
    goal: Goal = Field(
        default="latency", description="`auto` makes this as small as the budget allows."
    )
    max_size: Bytes | None = Field(
        default=None,
        description="The model may take at most this many bytes, which may be written as `100MB`. "
        "`auto` then looks for the most accurate model that fits, whatever the goal.",
    )
    budget: Budget | None = Field(
        default=None,
        description="The outputs must stay within these limits. The default is `sqnr_db` 25 for "
        "`auto`, and 15 for a named scheme, unless the task has its own.",
    )
    strict: bool = Field(
        default=False,
        description="If true, a limit holds only when its whole 95% confidence interval is within "
        "it, so too few samples cannot pass.",
    )
    task: TaskName | None = Field(
        default=None,
        description="The model is judged on this task. By default its folder says which.",
    )
    states: Annotated[dict[Name, Name], AtMost(MOST_ENTRIES)] | None = Field(
        default=None,
        description="In a streaming model, each of these outputs feeds that input at the next "
        "step. By default their names tell, and `{}` says that there are none.",
    )
    columns: Columns = Field(default=Columns(), description="This says how to read a table.")
    outputs: Annotated[list[OutputRule], AtMost(MOST_ENTRIES)] = Field(
        default=[], description="These rules change how some outputs are judged."
    )
    calibration: Calibration = Field(
        default="mse",
        description="This method chooses the range of each activation from the samples.",
    )
    symmetry: Symmetry | None = Field(
        default=None,
        description="This says how static activations are mapped to integers. The default is "
        "`asymmetric`, if the target has it.",
    )
    block_size: BlockSize | None = Field(
        default=None,
        description="This many weights share a scale. The default is 32, if the target has it.",
    )
    rotate: bool | None = Field(
        default=None,
        description="This says whether a transformer's residual stream is rotated, where its norms "
        "allow it. By default both are tried for weights of under 8 bits, and the better is kept.",
    )
    rules: Annotated[list[Rule], AtMost(MOST_RULES)] = Field(
        default=[], description="These rules make exceptions for some nodes. The last match wins."
    )
    inputs: Annotated[list[InputRule], AtMost(MOST_ENTRIES)] = Field(
        default=[],
        description="These rules supply inputs that the data lacks, or holds as pictures or sound.",
    )
    benchmark: Benchmark = Field(
        default=Benchmark(),
        description="This says on which shapes and how many threads latency is measured.",
    )
    samples: SampleLimits = Field(
        default=SampleLimits(), description="These are the most samples to use for each purpose."
    )
    extra_accuracy_db: float = Field(
        default=0,
        ge=0,
        le=200,
        description="`auto` looks for a model with this much less noise than the budget needs.",
    )
    time_limit: float | None = Field(
        default=None,
        gt=0,
        description="After this many seconds the search stops with the best so far.",
    )
    dump: Annotated[list[Name], AtMost(MOST_ENTRIES)] = Field(
        default=[],
        description="The float and quantized values of these tensors are saved. Each is a name or"
        " a shell glob.",
    )

    @property
    def target_row(self) -> Target:
        """What the model is made for, with only the forms that its runtime's release has."""
        return TARGETS[self.target].on_runtime(self.runtime_version)

    @property
    def spends_budget(self) -> bool:
        """Whether a search trades accuracy away until the budget is used up."""
        return self.scheme == "auto" and self.max_size is None

    @property
    def usual_budget(self) -> Budget:
        """The budget if it sets none. One that no search spends only catches a collapse."""
        return default_budget("auto" if self.spends_budget else "int8")


def default_budget(scheme: Scheme) -> Budget:
    """The budget of a recipe that sets none."""
    return Budget(sqnr_db=SCHEMES[scheme].default_sqnr_db)
