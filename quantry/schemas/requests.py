"""Asking for a job."""

from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from quantry.schemas.devices import AnyDevice
from quantry.schemas.recipe import Recipe
from quantry.schemas.task import DEFAULT_SEEDS, MOST_SEEDS, JobKind

Id = Annotated[str, Field(min_length=1, max_length=255)]
Label = Annotated[str, Field(max_length=255)]


def _in_one_sentence(tags: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(tags)
    except ValidationError as error:  # which would explain each of the two forms, by its type
        message = (
            "give a list of strings or an object of strings: up to 64, of up to 255 characters"
        )
        raise ValueError(message) from error


Tags = Annotated[
    Annotated[list[Label], Field(max_length=64)]
    | Annotated[dict[Label, Label], Field(max_length=64)],
    WrapValidator(_in_one_sentence),
]


def _require_kind(schema: dict[str, Any]) -> None:
    """Mark `kind` as required in a request's JSON schema, unless it is the default, `quantize`."""
    if schema["properties"]["kind"]["const"] != "quantize":
        schema["required"] = ["kind", *schema.get("required", [])]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_extra=_require_kind)

    name: Label | None = Field(default=None, description="A name for the job, for people to read.")
    tags: Tags = Field(
        default=[],
        description="A list of labels, or an object of keys and values, to find the job by.",
    )
    devices: list[AnyDevice] = Field(
        default=[],
        max_length=16,
        description="The devices to run on, which may be agents, or belong to different workers. "
        "The default is the target's own device, or `cpu` if no live worker has that.",
    )
    reuse: bool = Field(
        default=True,
        description="If this is false, the job is never answered from an earlier result.",
    )
    webhook: Annotated[str, Field(min_length=1, max_length=2000)] | None = Field(
        default=None,
        description="An address that gets a signed POST when the job ends. The operator must "
        "have allowed it.",
    )


class _RecipeRequest(_Request):
    model: Id = Field(description="The id of the float model.")
    recipe: Recipe = Recipe()


class QuantizeRequest(_RecipeRequest):
    """Quantize a model and verify the result."""

    kind: Literal["quantize"] = "quantize"
    dataset: Id | None = Field(default=None, description="The id of the samples to calibrate on.")
    evaluation: Id | None = Field(
        default=None,
        description="The id of the samples to judge the result on. By default, part of "
        "`dataset` is held out for that.",
    )
    profile: Id | None = Field(
        default=None, description="The id of a profile to use instead of calibrating again."
    )


class ProfileRequest(_RecipeRequest):
    """Record a model's statistics, as a profile that later jobs can use."""

    kind: Literal["profile"] = "profile"
    dataset: Id = Field(description="The id of the samples to run the model on.")


class CompareRequest(_RecipeRequest):
    """Judge a model made by any tool against the float one."""

    kind: Literal["compare"] = "compare"
    candidate: Id = Field(description="The id of the model to judge against the float one.")
    dataset: Id = Field(description="The id of the samples to compare the two models on.")


class PartitionRequest(_Request):
    """Find the connected groups of nodes whose operators are allowed."""

    kind: Literal["partition"] = "partition"
    model: Id = Field(description="The id of the model to partition.")
    ops: list[Label] = Field(
        min_length=1, description="The operator types that a partition may hold."
    )
    ends: list[str] = Field(
        default=[], description="The names of tensors that must be outputs of their partitions."
    )
    runnable: bool = Field(
        default=False,
        description="If this is true, the partitions form no cycle, and each is saved as a model.",
    )


class ConformanceRequest(_Request):
    """Test devices on graphs whose right results are known. By default, all that a worker has."""

    kind: Literal["conformance"] = "conformance"
    seeds: int = Field(
        default=DEFAULT_SEEDS,
        ge=1,
        le=MOST_SEEDS,
        description="The number of seeds to draw random graphs from.",
    )
    dump_all: bool = Field(
        default=False,
        description="If this is true, every graph is saved as a bundle, and not only those that"
        " fail.",
    )


def _kind(request: Any) -> str:
    if isinstance(request, dict):
        return str(request.get("kind", "quantize"))
    return getattr(request, "kind", "quantize")


JobRequest = Annotated[
    Annotated[QuantizeRequest, Tag("quantize")]
    | Annotated[ProfileRequest, Tag("profile")]
    | Annotated[CompareRequest, Tag("compare")]
    | Annotated[PartitionRequest, Tag("partition")]
    | Annotated[ConformanceRequest, Tag("conformance")],
    Discriminator(
        _kind,
        custom_error_type="unknown_kind",
        custom_error_message=f"`kind` should be one of {', '.join(map(repr, get_args(JobKind)))}",
    ),
]
