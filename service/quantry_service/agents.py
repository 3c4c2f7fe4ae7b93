"""`/agents`: listing a project's agents, and the calls by which an agent gets its work."""

import asyncio
import io
import tempfile
import time
import zipfile
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import ValidationError

from quantry.agent.link import CALL_HEADER
from quantry.catalog.devices import AGENT_PREFIX
from quantry.errors import InputError
from quantry.schemas.agent import Agent, Announcement
from quantry.schemas.problem import explain
from quantry.schemas.upload import Page
from quantry.store.calls import Call, pause
from quantry_service.bodies import BINARY, FILE_REQUEST, OCTETS, chunks, receive_file
from quantry_service.context import Backend, Project, Shared
from quantry_service.job_requests import body_of
from quantry_service.problems import Refusal

# Judgements: no proxy closes so short a request, and an announcement is a few hundred bytes.
_POLL_SECONDS, _MOST_ANNOUNCED_BYTES = 5, 64 << 10
_BYTES = {"content": {OCTETS: {"schema": BINARY}}}

router = APIRouter(prefix="/agents", tags=["agents"])
program_router = APIRouter(tags=["agents"])


@router.get("")
def list_agents(backend: Shared, project: Project) -> Page[Agent]:
    """Lists the project's agents with their hardware, including those that are offline."""
    return Page[Agent](items=backend.store.agents.all(project))


@router.delete("/{name}", status_code=204)
def delete_agent(name: str, backend: Shared, project: Project) -> None:
    """Takes an agent off the list. To keep it off, stop it or revoke its key."""
    backend.store.agents.delete(project, name)


@router.post("/{name}", openapi_extra=body_of(Announcement.__name__))
async def announce_agent(name: str, request: Request, backend: Shared, project: Project) -> Agent:
    """Lists an agent as online. The agent calls this every few seconds."""
    body = b"".join([chunk async for chunk in chunks(request, _MOST_ANNOUNCED_BYTES)])
    try:
        said = Announcement.model_validate_json(body)
    except ValidationError as error:
        raise InputError("invalid_request", explain(error.errors())) from error
    return await run_in_threadpool(backend.store.agents.announce, project, name, said)


@router.post(
    "/{name}/calls",
    response_class=Response,
    responses={200: _BYTES, 204: {"description": "No call came."}},
)
async def take_call(
    name: str,
    instance: Annotated[str, Query(max_length=255)],
    request: Request,
    backend: Shared,
    project: Project,
) -> Response:
    """Gives an agent its oldest unanswered call, waiting a few seconds for one."""
    store, start = backend.store, time.monotonic()

    def take() -> Call | None:
        store.agents.require_instance(project, name, instance)
        return store.calls.take(project, AGENT_PREFIX + name)

    is_listed = await run_in_threadpool(store.agents.find, project, name)
    while (call := await run_in_threadpool(take)) is None:
        waited = time.monotonic() - start
        await asyncio.sleep(pause(waited if is_listed else _POLL_SECONDS))
        if not is_listed or waited > _POLL_SECONDS or await request.is_disconnected():
            return Response(status_code=204)
    content = await store.blobs.stream(call.content)
    return StreamingResponse(content, headers={CALL_HEADER: call.name}, media_type=OCTETS)


@router.get("/{name}/calls/{call}/files/{sha256}", response_class=Response, responses={200: _BYTES})
async def download_callfile(
    name: str,
    call: str,
    sha256: Annotated[str, InPath(pattern="^[0-9a-f]{64}$")],
    backend: Shared,
    project: Project,
) -> Response:
    """Gives an agent a file of the model that one of its calls is about."""
    found = await run_in_threadpool(_open_call, backend, project, name, call)
    return StreamingResponse(
        await backend.store.blobs.stream(found.blob(sha256)), media_type=OCTETS
    )


@router.post("/{name}/calls/{call}", status_code=204, openapi_extra=FILE_REQUEST)
async def answer_call(
    name: str, call: str, request: Request, backend: Shared, project: Project
) -> None:
    """Takes an agent's answer to one of its calls."""

    def keep(path: Path) -> None:
        found = _open_call(backend, project, name, call)
        backend.store.blobs.put(found.answer, path, durable=False)
        backend.store.calls.mark_answered(found)

    with tempfile.TemporaryDirectory(prefix="quantry-answer-") as folder:
        await run_in_threadpool(_open_call, backend, project, name, call)
        await receive_file(request, Path(folder, "answer"), backend.settings.max_upload_bytes)
        await run_in_threadpool(keep, Path(folder, "answer"))


def _open_call(backend: Backend, project: str, agent: str, name: str) -> Call:
    call = Call.named(project, AGENT_PREFIX + agent, name)
    if call is None or not backend.store.calls.is_open(call):
        raise Refusal(404, "call_gone", "No job waits for this call any more.")
    return call


@program_router.get("/agent.pyz", response_class=Response, responses={200: _BYTES})
def download_agent() -> Response:
    """Returns the agent as one file, which needs only Python, NumPy and ONNX Runtime."""
    headers = {"Content-Disposition": 'attachment; filename="agent.pyz"'}
    return Response(_program(), headers=headers, media_type=OCTETS)


@cache
def _program() -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("__main__.py", "from quantry_agent.standalone import main\n\nmain()\n")
        for module in files("quantry.agent").iterdir():
            if module.name.endswith(".py"):
                archive.writestr(f"quantry_agent/{module.name}", module.read_bytes())
    return buffer.getvalue()
