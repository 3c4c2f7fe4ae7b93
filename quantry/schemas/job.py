"""Asking for a job, and what the service says of one."""

from datetime import datetime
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
from pydantic.json_schema import SkipJsonSchema

from quantry.schemas.devices import DeviceName
from quantry.schemas.measurements import Reported
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Verdict
from quantry.schemas.task import DEFAULT_SEEDS, MOST_SEEDS, JobKind
from quantry.schemas.upload import UploadKind

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
ENDED: tuple[Status, ...] = ("succeeded", "failed", "canceled")

# The names of a job's artifacts.
MODEL_FILE = "model.onnx"
MODEL_ZIP = "model.zip"
PROFILE_FILE = "profile.json"
DUMP_FILE = "tensors.npz"

UPLOAD_FIELDS: dict[str, UploadKind] = {
    "model": "model",
    "candidate": "model",
    "dataset": "dataset",
    "evaluation": "dataset",
    "profile": "profile",
}
"""The fields of a request that hold an upload's id, with the kind that each takes."""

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
    """In JSON, a request that names no kind is to quantize."""
    if schema["properties"]["kind"]["const"] != "quantize":
        schema["required"] = ["kind", *schema.get("required", [])]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_extra=_require_kind)

    name: Label | None = None
    tags: Tags = Field(
        default=[], description="Labels, or keys with values. They come back as given."
    )
    devices: list[DeviceName] = Field(
        default=[],
        max_length=16,
        description="The job waits for a worker that has them all. By default the target's own, "
        "or `cpu` if no live worker has that.",
    )
    reuse: bool = Field(default=True, description="False: never answer from an earlier result.")
    webhook: Annotated[str, Field(min_length=1, max_length=2000)] | None = Field(
        default=None,
        description="Gets a signed POST when the job ends. The operator must allow it.",
    )


class _RecipeRequest(_Request):
    model: Id = Field(description="The float model's id.")
    recipe: Recipe = Recipe()


class QuantizeRequest(_RecipeRequest):
    """Quantize a model and verify the result."""

    kind: Literal["quantize"] = "quantize"
    dataset: Id | None = Field(default=None, description="Samples to calibrate on.")
    evaluation: Id | None = Field(
        default=None, description="By default part of `dataset` is held out."
    )
    profile: Id | None = Field(default=None, description="Used instead of calibrating again.")


class ProfileRequest(_RecipeRequest):
    """Record a model's statistics, as a profile that later jobs can use."""

    kind: Literal["profile"] = "profile"
    dataset: Id


class CompareRequest(_RecipeRequest):
    """Judge a model made by any tool against the float one."""

    kind: Literal["compare"] = "compare"
    candidate: Id = Field(description="The other model's id.")
    dataset: Id


class PartitionRequest(_Request):
    """Find the connected groups of nodes whose operators are allowed."""

    kind: Literal["partition"] = "partition"
    model: Id
    ops: list[Label] = Field(min_length=1, description="The allowed operator types.")
    ends: list[str] = Field(default=[], description="Tensors that must be outputs too.")
    runnable: bool = Field(default=False, description="Leave no cycle, and save each as a model.")


class ConformanceRequest(_Request):
    """Test devices on graphs whose right results are known. By default, all that a worker has."""

    kind: Literal["conformance"] = "conformance"
    seeds: int = Field(default=DEFAULT_SEEDS, ge=1, le=MOST_SEEDS)
    dump_all: bool = Field(default=False, description="Make a bundle of each graph, failed or not.")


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


class Artifact(Reported):
    """A file that a job made, served at `/v1/jobs/{id}/artifacts/{name}`."""

    name: str = Field(pattern=r"^[^./\\][^/\\]*$", description="A file's name, with no folder.")
    size: int
    sha256: str


class JobError(Reported):
    """Why a job failed."""

    code: str
    message: str
    fault: Literal["input", "service"] = Field(
        default="service", description="With `input`, the same request will fail again."
    )


class Delivery(Reported):
    """What has become of a job's webhook."""

    status: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    error: str | None = Field(default=None, description="Why the last attempt failed.")


class JobFilter(BaseModel):
    """Which jobs to list: those that meet every field that is given."""

    status: Status | None = None
    kind: JobKind | None = None
    verdict: Verdict | None = None
    model: Label | None = Field(default=None, description="The id of its model or candidate.")
    tag: Annotated[str, Field(max_length=511)] | None = Field(
        default=None, description="A label, a key, or `key=value`."
    )
    name: Label | None = Field(
        default=None, description="Part of its name or its model's, in any case."
    )


class JobEvent(Reported):
    """Where a job stands."""

    id: str
    status: Status
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    stage: str | None = Field(default=None, description="What a running job is doing.")


class Job(JobEvent):
    """A request, and what has become of it."""

    version: int = 1
    kind: JobKind
    waiting_for: str | None = Field(
        default=None, description="The worker that a queued job needs, while no live one will do."
    )
    error: JobError | None = None
    verdict: Verdict | None = Field(default=None, description="The report's.")
    summary: str | None = Field(default=None, description="The report's.")
    artifacts: list[Artifact] = Field(default=[], description="The files that it made.")
    name: str | None = None
    tags: list[str] | dict[str, str]
    model: str | None = None
    candidate: str | None = None
    dataset: str | None = None
    evaluation: str | None = None
    profile: str | None = Field(
        default=None,
        description="The one that a `quantize` job was given, or that a `profile` job made.",
    )
    upload_names: dict[str, str] = Field(
        default={}, description="The name of each upload that it was given, by field."
    )
    recipe: dict[str, Any] = Field(
        default={}, description="As submitted; the report has it resolved."
    )
    ops: list[str] | None = None
    ends: list[str] | None = None
    runnable: bool | None = None
    seeds: int | None = None
    dump_all: bool | None = None
    devices: list[str] = Field(description="As submitted, or as chosen then.")
    reuse: bool
    reused_from: str | None = Field(
        default=None, description="The identical job that did the work, if this one did not."
    )
    webhook: str | None = None
    delivery: Delivery | None = None
    attempt: int = Field(description="How often it has been started.")
    worker: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None
    # Where its artifacts are stored, which is no client's business.
    folder: SkipJsonSchema[str] = Field(default="", exclude=True)

    def uploads(self) -> dict[str, str]:
        """The ids of the uploads that it names, by field."""
        return {field: id for field in UPLOAD_FIELDS if (id := getattr(self, field))}

    def artifact(self, *names: str) -> Artifact | None:
        return next((artifact for artifact in self.artifacts if artifact.name in names), None)
