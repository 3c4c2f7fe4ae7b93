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

from quantry.catalog.devices import DeviceName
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
FOLDER_ZIP = "model-folder.zip"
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
    devices: list[DeviceName] = Field(
        default=[],
        max_length=16,
        description="The devices to run on. The job waits for a worker that has them all. The "
        "default is the target's own device, or `cpu` if no live worker has that.",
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


class Artifact(Reported):
    """A file that a job made, served at `/v1/jobs/{id}/artifacts/{name}`."""

    name: str = Field(pattern=r"^[^./\\][^/\\]*$", description="The file's name, with no folder.")
    size: int = Field(description="The file's size in bytes.")
    sha256: str = Field(description="The SHA-256 of the file, in hexadecimal.")


class JobError(Reported):
    """Why a job failed."""

    code: str = Field(description="A stable name for the kind of error, for programs to branch on.")
    message: str = Field(description="The cause, and what to do about it.")
    fault: Literal["input", "service"] = Field(
        default="service",
        description="Where the fault lies. With `input`, the same request will fail again.",
    )


class Delivery(Reported):
    """What has become of a job's webhook."""

    status: Literal["pending", "delivered", "failed"] = Field(
        default="pending",
        description="This is `pending` until the receiver accepts the webhook or the attempts "
        "run out.",
    )
    attempts: int = Field(default=0, description="How often the webhook has been sent.")
    error: str | None = Field(default=None, description="Why the last attempt failed, if it did.")


class JobFilter(BaseModel):
    """Which jobs to list: those that meet every field that is given."""

    status: Status | None = None
    kind: JobKind | None = None
    verdict: Verdict | None = None
    model: Label | None = Field(
        default=None, description="List only jobs whose model or candidate has this id."
    )
    tag: Annotated[str, Field(max_length=511)] | None = Field(
        default=None, description="List only jobs with this label, key, or `key=value`."
    )
    name: Label | None = Field(
        default=None,
        description="List only jobs whose name, or whose model's name, contains this text in "
        "any letter case.",
    )


class JobEvent(Reported):
    """Where a job stands."""

    id: str = Field(description="The job's id.")
    status: Status = Field(
        description="A job that missed its budget has `succeeded`, with the verdict `failed`."
    )
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    stage: str | None = Field(default=None, description="What a running job is doing.")


class Job(JobEvent):
    """A request, and what has become of it."""

    version: int = Field(
        default=1, description="The version of the form in which the record is stored."
    )
    kind: JobKind = Field(description="What the job does.")
    waiting_for: str | None = Field(
        default=None, description="The worker that a queued job needs, while no live one will do."
    )
    error: JobError | None = Field(default=None, description="Why the job failed, if it did.")
    verdict: Verdict | None = Field(
        default=None, description="The verdict of the job's report, once it has one."
    )
    summary: str | None = Field(
        default=None, description="The summary of the job's report, once it has one."
    )
    artifacts: list[Artifact] = Field(default=[], description="The files that the job made.")
    name: str | None = Field(default=None, description="The name that the request gave the job.")
    tags: list[str] | dict[str, str] = Field(
        description="The labels, or keys and values, that the request gave the job."
    )
    model: str | None = Field(
        default=None, description="The id of the model that the job works on."
    )
    candidate: str | None = Field(
        default=None, description="The id of the model that a `compare` job judges."
    )
    dataset: str | None = Field(
        default=None, description="The id of the samples that the job was given."
    )
    evaluation: str | None = Field(
        default=None,
        description="The id of the samples that the verdict is measured on, if it was given any.",
    )
    profile: str | None = Field(
        default=None,
        description="The id of the profile that a `quantize` job was given, or that a `profile`"
        " job made.",
    )
    upload_names: dict[str, str] = Field(
        default={}, description="The name of each upload that the job was given, by field."
    )
    recipe: dict[str, Any] = Field(
        default={},
        description="The recipe as it was submitted. The report has it with the defaults filled"
        " in.",
    )
    ops: list[str] | None = Field(
        default=None, description="The operator types that a `partition` job allows."
    )
    ends: list[str] | None = Field(
        default=None,
        description="The tensors that a `partition` job makes outputs of their partitions.",
    )
    runnable: bool | None = Field(
        default=None, description="Whether a `partition` job saves each partition as a model."
    )
    seeds: int | None = Field(
        default=None, description="The number of seeds that a `conformance` job draws graphs from."
    )
    dump_all: bool | None = Field(
        default=None, description="Whether a `conformance` job saves every graph as a bundle."
    )
    devices: list[str] = Field(
        description="The devices that the request named, or that were chosen for it at submission."
    )
    reuse: bool = Field(description="Whether the job may be answered from an earlier result.")
    reused_from: str | None = Field(
        default=None,
        description="The id of the identical job that did the work, if this one did not.",
    )
    webhook: str | None = Field(
        default=None, description="The address that gets a signed POST when the job ends."
    )
    delivery: Delivery | None = Field(
        default=None, description="What has become of the job's webhook, if it has one."
    )
    attempt: int = Field(description="How often the job has been started.")
    worker: str | None = Field(default=None, description="The id of the worker that took the job.")
    created_at: datetime = Field(description="When the job was submitted.")
    started_at: datetime | None = Field(
        default=None, description="When the job's latest attempt started."
    )
    finished_at: datetime | None = Field(default=None, description="When the job ended.")
    # Where its artifacts are stored, which is no client's business.
    folder: SkipJsonSchema[str] = Field(default="", exclude=True)

    def uploads(self) -> dict[str, str]:
        """List the uploads that the job names.

        Returns:
            The id of each upload, by the field that names it, such as `model`.
        """
        return {field: id for field in UPLOAD_FIELDS if (id := getattr(self, field))}

    def artifact(self, *names: str) -> Artifact | None:
        """Find one of the files that the job made.

        Args:
            *names: The names that the file may have, such as `model.onnx`.

        Returns:
            The first artifact that has one of the names, or None if there is none.
        """
        return next((artifact for artifact in self.artifacts if artifact.name in names), None)
