"""What the service says of a job. The requests can be imported from here too."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
)
from pydantic.json_schema import SkipJsonSchema

from quantry.errors import InputError, QuantryError
from quantry.schemas.fixes import Fix
from quantry.schemas.measurements import Reported
from quantry.schemas.report import Verdict
from quantry.schemas.requests import CompareRequest as CompareRequest
from quantry.schemas.requests import ConformanceRequest as ConformanceRequest
from quantry.schemas.requests import Id as Id
from quantry.schemas.requests import JobRequest as JobRequest
from quantry.schemas.requests import Label as Label
from quantry.schemas.requests import PartitionRequest as PartitionRequest
from quantry.schemas.requests import ProfileRequest as ProfileRequest
from quantry.schemas.requests import QuantizeRequest as QuantizeRequest
from quantry.schemas.requests import Tags as Tags
from quantry.schemas.task import JobKind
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
    fix: Fix = None

    @classmethod
    def of(cls, error: QuantryError) -> Self:
        """Record an error that Quantry raised on purpose.

        Args:
            error: What was raised.

        Returns:
            The same error, in the form of a job's record.
        """
        fault = "input" if isinstance(error, InputError) else "service"
        return cls(code=error.code, message=error.message, fault=fault, fix=error.fix)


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
        description="List only jobs whose name or id, or whose model's or candidate's name, "
        "contains this text in any letter case.",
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
