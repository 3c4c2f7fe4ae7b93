"""`/models`, `/datasets` and `/profiles`, which differ only in how a file is checked."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from quantry.errors import InputError
from quantry.files.datasets import inspect_dataset
from quantry.files.models import inspect_model
from quantry.files.profiles import inspect_profile
from quantry.schemas.upload import Page, Upload, UploadKind
from quantry.store.records import Conflict
from quantry.store.uploads import blob_key
from quantry_service.bodies import FILE_REQUEST, receive_file
from quantry_service.context import Backend, Cursor, Limit, Project, Shared
from quantry_service.downloads import FILE_RESPONSE, Wanted, send_blob
from quantry_service.transfers import SHA256_PATTERN, Offset, complete, receive_part

# The longest file name on common file systems.
_LONGEST_NAME = 255
_Name = Annotated[
    str | None,
    Query(max_length=_LONGEST_NAME, description="A name for the upload, for people to read."),
]
_NewName = Annotated[str, Query(min_length=1, max_length=_LONGEST_NAME)]
_Sha256 = Annotated[
    str | None, Query(pattern=SHA256_PATTERN, description="List only uploads with this hash.")
]
_Expected = Annotated[
    str | None,
    Query(
        pattern=SHA256_PATTERN,
        description="The whole file must have this hash. If the upload breaks off, what has "
        "arrived is then kept under `/transfers`.",
    ),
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

    def accept(
        backend: Backend, project: str, name: str, path: Path, sha256: str | None, offset: int
    ) -> Upload:
        parts = backend.store.partial_uploads
        try:
            if sha256:
                complete(backend, project, sha256, offset, path)
            check(path)
        except InputError as error:
            # The same parts would be refused again, unless the fault is that some are missing.
            if sha256 and not isinstance(error, Conflict):
                parts.delete(project, sha256)
            raise
        stored = backend.store.uploads.add(project, kind, name, path)
        if sha256:
            parts.delete(project, sha256)
        return stored

    @router.post("", name=f"upload_{kind}", status_code=201, openapi_extra=FILE_REQUEST)
    async def upload(
        request: Request,
        response: Response,
        backend: Shared,
        project: Project,
        name: _Name = None,
        sha256: _Expected = None,
        offset: Offset = 0,
    ) -> Upload:
        """Stores a file, sent as the raw body or as the multipart field `file`."""
        if offset and not sha256:
            raise InputError("invalid_request", "`offset` needs `sha256`, to say which file.")
        with tempfile.TemporaryDirectory(prefix="quantry-upload-") as folder:
            path = Path(folder, kind)
            if sha256:
                filename = await receive_part(request, backend, project, sha256, offset, path)
            else:
                filename = await receive_file(request, path, backend.settings.max_upload_bytes)
            label = (name or filename or kind)[:_LONGEST_NAME]
            stored = await run_in_threadpool(accept, backend, project, label, path, sha256, offset)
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
    async def download(id: str, wanted: Wanted, backend: Shared, project: Project) -> Response:
        """Returns an upload's file."""
        stored = await run_in_threadpool(backend.store.uploads.get, project, kind, id)
        key = blob_key(project, stored.sha256)
        return await send_blob(backend.store.blobs, key, stored, wanted)

    @router.delete("/{id}", name=f"delete_{kind}", status_code=204)
    def delete(id: str, backend: Shared, project: Project) -> None:
        """Deletes an upload, unless a queued or running job needs it."""
        backend.store.uploads.delete(project, kind, id)

    return router
