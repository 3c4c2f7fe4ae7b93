"""`/jobs`: submitting, following, canceling and deleting."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import TypeAdapter, ValidationError
from redis import RedisError

from quantry.hosting import logs
from quantry.schemas.admission import admit
from quantry.schemas.job import ENDED, Job, JobFilter, JobRequest, QuantizeRequest
from quantry.schemas.upload import Page
from quantry.store.live import FROM_THE_START
from quantry_service.bodies import chunks
from quantry_service.context import Cursor, Limit, Project, Shared, backend_of, project_of
from quantry_service.webhooks import check_destination

# Both are judgements, not tuned: a recipe may have a rule for each layer of a large model, and a
# client that waits longer than an hour can ask again.
MOST_REQUEST_BYTES = 8 << 20
MOST_WAIT_SECONDS = 3600
REQUEST: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)

_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/JobRequest"}}},
}

router = APIRouter(prefix="/jobs", tags=["jobs"])


async def _read_request(request: Request) -> JobRequest:
    """Read and validate a job's request.

    FastAPI would read a declared body before authentication, and with no limit.
    """
    body = b"".join([chunk async for chunk in chunks(request, MOST_REQUEST_BYTES)])
    try:
        return REQUEST.validate_json(body.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        # A fault's path starts with the request's kind, which is not a field.
        faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        raise RequestValidationError(faults) from error


class _Listing(JobFilter, extra="forbid"):  # or a misspelt filter would match every job
    cursor: Cursor = None
    limit: Limit = 50


async def _find(id: str, backend: Shared, project: Project) -> Job:
    return await backend.live.job(project, id)


@router.post("", status_code=202, openapi_extra={"requestBody": _BODY})
def submit_job(
    request: Annotated[JobRequest, Depends(_read_request)],
    response: Response,
    backend: Shared,
    project: Project,
    idempotency_key: Annotated[
        str | None,
        Header(max_length=255, description="For a day, the same request gets the same job."),
    ] = None,
) -> Job:
    """Submits a job. It comes back queued or, if an identical one has been done, succeeded."""
    if request.webhook:
        check_destination(request.webhook, backend.settings)
    if isinstance(request, QuantizeRequest):
        admit(
            request.recipe,
            has_data=request.dataset is not None,
            has_evaluation=request.evaluation is not None,
            has_profile=request.profile is not None,
        )
    job = backend.store.jobs.submit(project, request, idempotency_key)
    logs.note(job_id=job.id)
    with suppress(RedisError):  # the job is on record, so the reaper will wake a worker
        backend.store.queue.wake()
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return job


@router.get("")
def list_jobs(asked: Annotated[_Listing, Query()], backend: Shared, project: Project) -> Page[Job]:
    """Lists the project's jobs, newest first.

    A filtered page may be short, or empty, and still have a `next_cursor`.
    """
    wanted = JobFilter(**asked.model_dump(exclude={"cursor", "limit"}))
    return backend.store.jobs.page(project, asked.cursor, asked.limit, wanted)


@router.get("/{id}")
async def get_job(
    id: str,
    request: Request,
    wait: Annotated[
        float,
        Query(ge=0, le=MOST_WAIT_SECONDS, description="Seconds to wait for the job to end."),
    ] = 0,
) -> Job:
    """Returns a job, at once or when it ends.

    A missed budget is a job that succeeded, with the verdict `failed`.
    """
    # The commonest call, so it does without dependencies, which cost as much as its read.
    live, project = (await backend_of(request)).live, await project_of(request)
    job = await live.job(project, id)
    if not wait or job.status in ENDED:
        return job
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            async for _ in live.follow(project, id):
                if await request.is_disconnected():
                    break
    return await live.job(project, id)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_job(
    job: Annotated[Job, Depends(_find)],
    backend: Shared,
    project: Project,
    last_event_id: Annotated[str, Header(pattern="^[0-9]{1,18}-[0-9]{1,18}$")] = FROM_THE_START,
) -> AsyncIterable[ServerSentEvent]:
    """Streams each change of a job as `{id, status, progress, stage}`, until the job ends."""
    with suppress(RedisError):  # the answer has begun, so it can only end; the client resumes
        async for event_id, event in backend.live.follow(project, job.id, last_event_id):
            yield ServerSentEvent(id=event_id, data=event)


@router.post("/{id}/cancel")
def cancel_job(id: str, backend: Shared, project: Project) -> Job:
    """Cancels a job. One that has already ended comes back as it is."""
    return backend.store.jobs.cancel(project, id)


@router.delete("/{id}", status_code=204)
def delete_job(id: str, backend: Shared, project: Project) -> None:
    """Removes a job that has ended, with its report and artifacts."""
    backend.store.jobs.delete(project, id)
