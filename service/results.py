"""What a job that succeeded has made."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from quantry.formats.wording import listed
from quantry.schemas.job import MODEL_FILE, MODEL_ZIP, Artifact, Job
from quantry.schemas.task import AnyReport
from quantry.store.jobs import artifact_key
from service.bodies import FILE_RESPONSE, send_blob
from service.context import Backend, Project, Shared
from service.problems import Refusal

router = APIRouter(prefix="/jobs/{id}", tags=["jobs"])


def _succeeded(id: str, backend: Shared, project: Project) -> Job:
    return backend.store.jobs.succeeded(project, id)


_Succeeded = Annotated[Job, Depends(_succeeded)]


@router.get("/report", response_model=AnyReport)
def get_report(id: str, backend: Shared, project: Project) -> Response:
    return Response(backend.store.jobs.report(project, id), media_type="application/json")


@router.get("/model", **FILE_RESPONSE)
async def download_result(job: _Succeeded, backend: Shared, project: Project) -> Response:
    """The quantized model: an ONNX file, or a zip when it has external data."""
    return await _send(backend, project, job, job.artifact(MODEL_FILE, MODEL_ZIP))


@router.get("/artifacts/{name}", **FILE_RESPONSE)
async def download_artifact(
    name: str, job: _Succeeded, backend: Shared, project: Project
) -> Response:
    return await _send(backend, project, job, job.artifact(name))


async def _send(backend: Backend, project: str, job: Job, artifact: Artifact | None) -> Response:
    if artifact is None:
        made = listed(artifact.name for artifact in job.artifacts) if job.artifacts else "none"
        message = f"This {job.kind} job made no such file. Its artifacts: {made}."
        raise Refusal(404, "not_found", message)
    key = artifact_key(project, job, artifact.name)
    return await send_blob(backend.store.blobs, key, artifact.name, artifact.size, artifact.sha256)
