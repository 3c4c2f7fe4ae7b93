"""What a job has made: its report, in several forms, and its files."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from quantry.files.wording import listed
from quantry.reports.formats import FORMATS, RENDERED_KINDS, FormatName
from quantry.reports.html import POLICY
from quantry.reports.outcome import Mishap, Outcome, Result, title_of
from quantry.reports.stored import with_limit_checks
from quantry.schemas.job import FOLDER_ZIP, MODEL_FILE, MODEL_ZIP, Artifact, Job
from quantry.schemas.report import Report
from quantry.schemas.task import AnyReport
from quantry.store.job_records import artifact_key
from quantry_service.context import Backend, Project, Shared
from quantry_service.downloads import FILE_RESPONSE, RangeRequest, Wanted, send_blob
from quantry_service.problems import Refusal

router = APIRouter(prefix="/jobs/{id}", tags=["jobs"])


def _succeeded(id: str, backend: Shared, project: Project) -> Job:
    return backend.store.jobs.succeeded(project, id)


_Succeeded = Annotated[Job, Depends(_succeeded)]
_Format = Annotated[
    Literal["json", FormatName],
    Query(description="All but `json` are for `quantize` and `compare` jobs."),
]
_RENDERED = {form.media_type: {"schema": {"type": "string"}} for form in FORMATS.values()}


@router.get("/report", response_model=AnyReport, responses={200: {"content": _RENDERED}})
def get_report(id: str, backend: Shared, project: Project, format: _Format = "json") -> Response:
    """Returns a job's report.

    For a job that failed or was canceled, JSON is refused, and the other formats say why.
    """
    if format == "json":
        return Response(
            with_limit_checks(backend.store.jobs.report(project, id)), media_type="application/json"
        )
    job, form = backend.store.jobs.get(project, id), FORMATS[format]
    if job.kind not in RENDERED_KINDS:
        message = f"A {job.kind} job's report is JSON only. Leave out `format`."
        raise Refusal(422, "json_only", message)
    headers = {
        "Content-Disposition": f'inline; filename="{form.file}"',
        "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
        "X-Content-Type-Options": "nosniff",
    }
    text = form.render(_outcome(backend, project, job))
    return Response(text, headers=headers, media_type=form.media_type)


def _outcome(backend: Backend, project: str, job: Job) -> Outcome:
    if job.error:
        return Mishap(title_of(job), job.error.code, job.error.message, job.error.fix)
    if job.status == "canceled":
        return Mishap(title_of(job), "canceled", "The job was canceled.")
    report = Report.model_validate_json(backend.store.jobs.report(project, job.id))
    return Result(title_of(job), report)


@router.get("/model", **FILE_RESPONSE)
async def download_result(
    job: _Succeeded, wanted: Wanted, backend: Shared, project: Project
) -> Response:
    """Returns the quantized model: an ONNX file, or a zip of it and its data, or of its folder."""
    return await _send(
        backend, project, job, job.artifact(MODEL_FILE, MODEL_ZIP, FOLDER_ZIP), wanted
    )


@router.get("/artifacts/{name}", **FILE_RESPONSE)
async def download_artifact(
    name: str, job: _Succeeded, wanted: Wanted, backend: Shared, project: Project
) -> Response:
    """Returns one of the files that a job lists in its `artifacts`."""
    return await _send(backend, project, job, job.artifact(name), wanted)


async def _send(
    backend: Backend, project: str, job: Job, artifact: Artifact | None, wanted: RangeRequest
) -> Response:
    if artifact is None:
        made = listed(artifact.name for artifact in job.artifacts) if job.artifacts else "none"
        message = f"This {job.kind} job made no such file. Its artifacts: {made}."
        raise Refusal(404, "not_found", message)
    key = artifact_key(project, job, artifact.name)
    return await send_blob(backend.store.blobs, key, artifact, wanted)
