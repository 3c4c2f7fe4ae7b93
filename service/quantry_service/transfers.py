"""`/transfers`: sending a file in parts, and continuing an upload that broke off."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from quantry.errors import InputError
from quantry.schemas.upload import Transfer
from quantry.store.blobs import sha256_of
from quantry_service.bodies import FILE_REQUEST, receive_file
from quantry_service.context import Backend, Project, Shared

SHA256_PATTERN = "^[0-9a-f]{64}$"
Offset = Annotated[
    int, Query(ge=0, description="The body holds the file's bytes from this position on.")
]
_Sha256 = Annotated[
    str, InPath(pattern=SHA256_PATTERN, description="The SHA-256 of the whole file.")
]

router = APIRouter(prefix="/transfers/{sha256}", tags=["transfers"])


@router.get("")
def get_transfer(sha256: _Sha256, backend: Shared, project: Project) -> Transfer:
    """Says how much of a file has arrived, which is 0 bytes if none has."""
    return Transfer(sha256=sha256, received=backend.store.partial_uploads.received(project, sha256))


@router.post("", openapi_extra=FILE_REQUEST)
async def extend_transfer(
    sha256: _Sha256, request: Request, backend: Shared, project: Project, offset: Offset = 0
) -> Transfer:
    """Keeps one part of a file for a day.

    To finish, send the rest as a model, a dataset or a profile, with `sha256` and `offset`.
    """
    with tempfile.TemporaryDirectory(prefix="quantry-upload-") as folder:
        path = Path(folder, "part")
        await receive_part(request, backend, project, sha256, offset, path)
        add = backend.store.partial_uploads.add
        received = await run_in_threadpool(add, project, sha256, offset, path)
    return Transfer(sha256=sha256, received=received)


@router.delete("", status_code=204)
def delete_transfer(sha256: _Sha256, backend: Shared, project: Project) -> None:
    """Deletes what has arrived of a file."""
    backend.store.partial_uploads.delete(project, sha256)


async def receive_part(
    request: Request, backend: Backend, project: str, sha256: str, offset: int, path: Path
) -> str | None:
    """Write a body to `path` as `receive_file` does, and keep what came if it breaks off."""
    parts = backend.store.partial_uploads
    await run_in_threadpool(parts.require, project, sha256, offset)
    try:
        return await receive_file(request, path, backend.settings.max_upload_bytes - offset)
    except ClientDisconnect:
        await run_in_threadpool(parts.add, project, sha256, offset, path)
        raise


def complete(backend: Backend, project: str, sha256: str, offset: int, path: Path) -> None:
    """Turn the file at `path`, which holds an upload's bytes from `offset` on, into the whole."""
    parts = backend.store.partial_uploads
    if offset:
        rest = path.rename(path.with_suffix(".rest"))
        with path.open("wb") as file, rest.open("rb") as ending:
            parts.copy_start(project, sha256, offset, file)
            shutil.copyfileobj(ending, file)
        rest.unlink()
    if (found := sha256_of(path)) != sha256:
        message = (
            f"The bytes that arrived have the SHA-256 {found}, and not {sha256}. "
            "The file changed or was damaged on the way. Send it again from its start."
        )
        raise InputError("checksum_mismatch", message)
