"""`/jobs`: submitting, following, canceling and deleting."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from redis import RedisError

from quantry.hosting import logs
from quantry.schemas.admission import admit
from quantry.schemas.job import ENDED, Job, JobFilter, JobRequest, QuantizeRequest
from quantry.schemas.upload import Page
from quantry.store.live import FROM_THE_START
from quantry_service.context import Caller, Cursor, Limit, Project, Shared, backend_of, caller_of
from quantry_service.job_requests import body_of, read_request
from quantry_service.webhooks import as_seen_by, check_destination

# A judgement, not tuned: a client that waits longer than an hour can ask again.
MOST_WAIT_SECONDS = 3600

router = APIRouter(prefix="/jobs", tags=["jobs"])


class _Listing(JobFilter, extra="forbid"):  # or a misspelt filter would match every job
    cursor: Cursor = None
    limit: Limit = 50


async def _find(id: str, backend: Shared, project: Project) -> Job:
    return await backend.live.job(project, id)


@router.post("", status_code=202, openapi_extra=body_of("JobRequest"))
def submit_job(
    request: Annotated[JobRequest, Depends(read_request)],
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
def list_jobs(asked: Annotated[_Listing, Query()], backend: Shared, caller: Caller) -> Page[Job]:
    """Lists the project's jobs, newest first.

    A filtered page may be short, or empty, and still have a `next_cursor`.
    """
    wanted = JobFilter(**asked.model_dump(exclude={"cursor", "limit"}))
    page = backend.store.jobs.page(caller.project, asked.cursor, asked.limit, wanted)
    page.items = [as_seen_by(caller, job) for job in page.items]
    return page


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
    live, caller = (await backend_of(request)).live, await caller_of(request)
    project = caller.project
    job = await live.job(project, id)
    if not wait or job.status in ENDED:
        return as_seen_by(caller, job)
    with suppress(TimeoutError):
        async with asyncio.timeout(wait):
            async for _ in live.follow(project, id):
                if await request.is_disconnected():
                    break
    return as_seen_by(caller, await live.job(project, id))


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
