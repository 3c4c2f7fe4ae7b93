"""Sending and fetching files, whole and only once."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from quantry.api.destinations import staged
from quantry.api.sources import DataLike, ModelLike, as_file
from quantry.client.connection import Connection, route
from quantry.errors import InputError, NotFoundError, QuantryError
from quantry.reports.words import file_size
from quantry.schemas.job import Artifact
from quantry.schemas.task import OnProgress
from quantry.schemas.upload import Page, Upload, UploadKind

# Judgements, not tuned: progress moves often, and a file that is damaged three times is damaged in
# the storage.
_CHUNK_BYTES = 1 << 20
_DOWNLOAD_ATTEMPTS = 3


def send(
    connection: Connection,
    kind: UploadKind,
    source: "ModelLike | DataLike",
    name: str | None,
    progress: OnProgress,
) -> Upload:
    """Upload a file, unless the project already has its bytes, and return its record."""
    from quantry.files.bundles import pack_dataset, pack_model, readable_name

    with tempfile.TemporaryDirectory(prefix="quantry-") as folder:
        path = as_file(kind, source, Path(folder, kind))
        name = readable_name(name or path.absolute().name)
        if kind != "profile":
            pack = pack_model if kind == "model" else pack_dataset
            path = pack(path, Path(folder, "upload.zip"))
        with path.open("rb") as file:
            sha256, size = hashlib.file_digest(file, "sha256").hexdigest(), file.tell()
            if known := _copy_known(connection, kind, sha256, name):
                progress(f"skip upload of {name}: the service has it", 1)
                return known
            if size > _CHUNK_BYTES:
                _check_size(connection, name, size)
            stage = f"upload {name} ({file_size(size)})"
            stored = connection.retrying(
                lambda: connection.call_once(
                    Upload,
                    "POST",
                    f"{kind}s",
                    params={"name": name},
                    headers={"Content-Length": str(size)},
                    content=_chunks(file, size, stage, progress),
                )
            )
    if stored.sha256 != sha256:
        raise _changed(name)
    return stored


class _Capabilities(BaseModel):
    limits: dict[str, int | None]


def _check_size(connection: Connection, name: str, size: int) -> None:
    """Refuse a file past the service's limit here: httpx would send it all before the refusal."""
    limit = connection.call(_Capabilities, "GET", "capabilities").limits.get("upload_bytes")
    if limit and size > limit:
        message = f"{name} has {size:,} bytes, and this service takes at most {limit:,}."
        raise InputError("too_large", message)


def _copy_known(connection: Connection, kind: UploadKind, sha256: str, name: str) -> Upload | None:
    query = {"sha256": sha256, "limit": 1}
    for known in connection.call(Page[Upload], "GET", f"{kind}s", params=query).items:
        if known.sha256 == sha256:
            with suppress(NotFoundError):  # deleted since, or lost by the storage
                copy = route(f"{kind}s", known.id, "copy")
                return connection.call(Upload, "POST", copy, params={"name": name})
    return None


def _chunks(file: BinaryIO, size: int, stage: str, progress: OnProgress) -> Iterator[bytes]:
    file.seek(0)
    progress(stage, 0)
    while left := size - file.tell():
        if not (chunk := file.read(min(left, _CHUNK_BYTES))):
            raise _changed(file.name)
        yield chunk
        progress(stage, file.tell() / size)


def _changed(name: str) -> QuantryError:
    return QuantryError("checksum_mismatch", f"{name} changed while it was being sent. Try again.")


def fetch(connection: Connection, job_id: str, artifact: Artifact, output: Path) -> None:
    """Download an artifact to `output`, which appears only once its SHA-256 is right."""

    def attempt() -> str:
        digest = hashlib.sha256()
        source = route("jobs", job_id, "artifacts", artifact.name)
        with connection.open("GET", source) as response, draft.open("wb") as file:
            for chunk in response.iter_bytes():
                digest.update(chunk)
                file.write(chunk)
        return digest.hexdigest()

    with staged(output) as draft:
        if all(connection.retrying(attempt) != artifact.sha256 for _ in range(_DOWNLOAD_ATTEMPTS)):
            raise QuantryError(
                "checksum_mismatch",
                f"{artifact.name} of {job_id} arrived damaged {_DOWNLOAD_ATTEMPTS} times. Check "
                "the service's storage and any proxy, then run the job again without reuse.",
            )
