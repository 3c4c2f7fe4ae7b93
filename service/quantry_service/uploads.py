"""`/models`, `/datasets` and `/profiles`, which differ only in how a file is checked."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from quantry.files.datasets import inspect_dataset
from quantry.files.models import inspect_model
from quantry.files.profiles import inspect_profile
from quantry.schemas.upload import Page, Upload, UploadKind
from quantry.store.uploads import blob_key
from quantry_service.bodies import FILE_REQUEST, FILE_RESPONSE, receive_file, send_blob
from quantry_service.context import Cursor, Limit, Project, Shared

# The longest file name on common file systems.
_LONGEST_NAME = 255
_Name = Annotated[
    str | None,
    Query(max_length=_LONGEST_NAME, description="A name for the upload, for people to read."),
]
_NewName = Annotated[str, Query(min_length=1, max_length=_LONGEST_NAME)]
_Sha256 = Annotated[
    str | None, Query(pattern="^[0-9a-f]{64}$", description="List only uploads with this hash.")
]


def routers() -> list[APIRouter]:
    """Return a router for each kind of upload."""
    return [
        _router("model", partial(inspect_model, siblings=False)),
        _router("dataset", inspect_dataset),
        _router("profile", inspect_profile),
    ]


def _router(kind: UploadKind, check: Callable[[Path], object]) -> APIRouter:
    router = APIRouter(prefix=f"/{kind}s", tags=[f"{kind}s"])

    @router.post("", name=f"upload_{kind}", status_code=201, openapi_extra=FILE_REQUEST)
    async def upload(
        request: Request, response: Response, backend: Shared, project: Project, name: _Name = None
    ) -> Upload:
        """Stores a file, sent as the raw body or as the multipart field `file`."""
        with tempfile.TemporaryDirectory(prefix="quantry-upload-") as folder:
            path = Path(folder, kind)
            filename = await receive_file(request, path, backend.settings.max_upload_bytes)
            await run_in_threadpool(check, path)
            label = (name or filename or kind)[:_LONGEST_NAME]
            stored = await run_in_threadpool(backend.store.uploads.add, project, kind, label, path)
        response.headers["Location"] = f"/v1/{kind}s/{stored.id}"
        return stored

    @router.get("", name=f"list_{kind}s")
    def page(
        backend: Shared,
        project: Project,
        cursor: Cursor = None,
        limit: Limit = 50,
        sha256: _Sha256 = None,
    ) -> Page[Upload]:
        """Lists the project's uploads of this kind, newest first."""
        return backend.store.uploads.page(project, kind, cursor, limit, sha256)

    @router.post("/{id}/copy", name=f"copy_{kind}", status_code=201)
    def copy(
        id: str, name: _NewName, response: Response, backend: Shared, project: Project
    ) -> Upload:
        """Records the same bytes under another name, without their being sent again."""
        stored = backend.store.uploads.copy(project, kind, id, name)
        response.headers["Location"] = f"/v1/{kind}s/{stored.id}"
        return stored

    @router.get("/{id}", name=f"get_{kind}")
    def get(id: str, backend: Shared, project: Project) -> Upload:
        """Returns an upload's record."""
        return backend.store.uploads.get(project, kind, id)

    @router.get("/{id}/content", name=f"download_{kind}", **FILE_RESPONSE)
    async def download(id: str, backend: Shared, project: Project) -> Response:
        """Returns an upload's file."""
        stored = await run_in_threadpool(backend.store.uploads.get, project, kind, id)
        key = blob_key(project, stored.sha256)
        return await send_blob(backend.store.blobs, key, stored.name, stored.size, stored.sha256)

    @router.delete("/{id}", name=f"delete_{kind}", status_code=204)
    def delete(id: str, backend: Shared, project: Project) -> None:
        """Deletes an upload, unless a queued or running job needs it."""
        backend.store.uploads.delete(project, kind, id)

    return router
