"""`/inspections`: what a model is, and whether samples fit it, before a job is queued."""

import asyncio
import sys
import tempfile
import time
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import psutil
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import TypeAdapter

from quantry.hosting.child_environment import child_environment
from quantry.schemas.inspection import Inspection, InspectionRequest
from quantry.schemas.task import Task
from quantry.schemas.upload import Upload
from quantry.store.jobs import uploads_of
from quantry.store.uploads import blob_key
from quantry_service.context import Backend, Project, Shared
from quantry_service.job_requests import body_of, read_body
from quantry_service.problems import Refusal

# These are judgements. Someone waits for the answer, and an API may have a small machine.
MOST_INSPECTED_BYTES = 2 << 30
_MOST_SECONDS, _MOST_MEMORY = 50, 4 << 30
_AT_ONCE, _REMEMBERED = 2, 64

_ASKED = TypeAdapter(InspectionRequest)

router = APIRouter()


class Inspector:
    """Inspects in a process without credentials, as a worker runs a job, and keeps the answers."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._answers: OrderedDict[str, Inspection] = OrderedDict()

    async def inspect(self, http: Request, project: str, asked: InspectionRequest) -> Inspection:
        backend: Backend = http.app.state.backend
        uploads = await run_in_threadpool(uploads_of, backend.store.uploads, project, asked)
        if sum(one.size for one in uploads.values()) > MOST_INSPECTED_BYTES:
            raise _not_inspected(f"are over the limit of {MOST_INSPECTED_BYTES:,} bytes for that")
        key = f"{project} {asked.model_dump_json()}"
        async with self._turns:
            if key not in self._answers:
                if await http.is_disconnected():  # a form asks anew whenever it changes
                    raise _not_inspected("are no longer asked about")
                found = await run_in_threadpool(_inspect, backend, project, asked, uploads)
                if len(self._answers) >= _REMEMBERED:
                    self._answers.popitem(last=False)
                self._answers[key] = found
            return self._answers[key]


@router.post("/inspections", tags=["jobs"], openapi_extra=body_of(InspectionRequest.__name__))
async def inspect_job(request: Request, project: Project) -> Inspection:
    """Says what a model is, previews its samples, and finds what would fail a job on them.

    Nothing is queued or stored. A mismatch is the answer's `problem`, and not an error of the call.
    """
    return await _inspector(request).inspect(request, project, await read_body(request, _ASKED))


@router.get("/models/{id}/inspection", tags=["models"])
async def inspect_model(id: str, request: Request, backend: Shared, project: Project) -> Inspection:
    """Says what a model is, and what data to bring for it."""
    await run_in_threadpool(backend.store.uploads.get, project, "model", id)
    return await _inspector(request).inspect(request, project, InspectionRequest(model=id))


def _inspector(request: Request) -> Inspector:
    inspector: Inspector = request.app.state.inspector
    return inspector


def _inspect(
    backend: Backend, project: str, asked: InspectionRequest, uploads: dict[str, Upload]
) -> Inspection:
    with tempfile.TemporaryDirectory(prefix="quantry-inspection-") as name:
        folder, blobs = Path(name), backend.store.blobs
        paths = {field: folder / field / field for field in uploads}
        for field, path in paths.items():
            path.parent.mkdir()
            if not blobs.link(key := blob_key(project, uploads[field].sha256), path):
                with path.open("wb") as file:
                    file.writelines(blobs.read(key))
        task = Task.model_validate({"kind": "quantize", "recipe": asked.recipe, **paths})
        return _run(task, folder)


def _run(task: Task, folder: Path) -> Inspection:
    (asked := folder / "task.json").write_text(task.model_dump_json(exclude_unset=True))
    (empty := folder / "empty").mkdir()  # ONNX Runtime may look there for external data
    command = [sys.executable, "-P", "-m", "quantry.api.inspector"]
    variables, deadline = child_environment(), time.monotonic() + _MOST_SECONDS
    with asked.open("rb") as given, (answer := folder / "answer.json").open("wb") as taken:
        process = psutil.Popen(
            command, stdin=given, stdout=taken, cwd=empty, env=variables | {"TMPDIR": str(folder)}
        )
    with suppress(psutil.NoSuchProcess):
        while process.poll() is None:
            if time.monotonic() > deadline or process.memory_info().rss > _MOST_MEMORY:
                process.kill()
                process.wait()
                raise _not_inspected("take too much time or memory for that")
            time.sleep(0.05)
    if process.wait():
        raise _not_inspected("crashed the process that read them")
    return Inspection.model_validate_json(answer.read_bytes())


def _not_inspected(why: str) -> Refusal:
    message = f"These files were not checked in advance: they {why}. A job still checks them."
    return Refusal(422, "not_inspected", message)
