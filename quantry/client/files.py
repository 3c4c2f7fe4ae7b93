"""Sending and fetching files, whole and only once. A transfer that breaks off is resumed."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel

from quantry.api.destinations import staged
from quantry.api.sources import DataLike, ModelLike, as_file
from quantry.client.connection import Connection, Model, route
from quantry.errors import ConflictError, InputError, NotFoundError, QuantryError
from quantry.reports.words import file_size
from quantry.schemas.job import Artifact
from quantry.schemas.task import OnProgress
from quantry.schemas.upload import Page, Transfer, Upload, UploadKind

# Judgements, not tuned: progress moves often, and a file that is damaged three times is damaged in
# the storage.
_CHUNK_BYTES = 1 << 20
_ATTEMPTS = 3
# A judgement, not tuned: an API that dies loses little, and common proxies take such a body.
_PART_BYTES = 32 << 20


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
            stored = _Sender(connection, kind, name, file, size, sha256, progress).send()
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


@dataclass
class _Sender:
    """Sends one file, from wherever an earlier attempt or an earlier program had got to."""

    connection: Connection
    kind: UploadKind
    name: str
    file: BinaryIO
    size: int
    sha256: str
    progress: OnProgress
    offset: int = 0
    """How many of the file's first bytes the service has."""
    begun: bool = False

    def send(self) -> Upload:
        for _ in range(_ATTEMPTS - 1):
            with suppress(ConflictError):  # the parts expired, or another sender used them up
                return self.connection.retrying(self._attempt, lambda: self.offset)
        return self.connection.retrying(self._attempt, lambda: self.offset)

    def _attempt(self) -> Upload:
        transfer = route("transfers", self.sha256)
        if self.size > _CHUNK_BYTES:  # a smaller file is quicker to send than to ask about
            if self.begun and (
                known := _copy_known(self.connection, self.kind, self.sha256, self.name)
            ):
                return known  # only the answer was lost
            self.begun = True
            with suppress(NotFoundError):  # an older service takes only whole files
                self._note(self.connection.call(Transfer, "GET", transfer))
                while self.size - self.offset > _PART_BYTES:
                    self._note(self._post(Transfer, transfer, self.offset + _PART_BYTES))
        return self._post(Upload, f"{self.kind}s", self.size, name=self.name, sha256=self.sha256)

    def _note(self, transfer: Transfer) -> None:
        self.offset = min(transfer.received, self.size)

    def _post(self, answer: type[Model], path: str, end: int, **query: str) -> Model:
        return self.connection.call_once(
            answer,
            "POST",
            path,
            params={**query, "offset": self.offset},
            headers={"Content-Length": str(end - self.offset)},
            content=self._chunks(end),
        )

    def _chunks(self, end: int) -> Iterator[bytes]:
        stage = f"upload {self.name} ({file_size(self.size)})"
        self.progress(stage, self.file.seek(self.offset) / max(self.size, 1))
        while left := end - self.file.tell():
            if not (chunk := self.file.read(min(left, _CHUNK_BYTES))):
                raise _changed(self.name)
            yield chunk
            self.progress(stage, self.file.tell() / self.size)


def _changed(name: str) -> QuantryError:
    return QuantryError("checksum_mismatch", f"{name} changed while it was being sent. Try again.")


def fetch(connection: Connection, job_id: str, artifact: Artifact, output: Path) -> None:
    """Download an artifact to `output`, which appears only once its SHA-256 is right."""

    source = route("jobs", job_id, "artifacts", artifact.name)

    def attempt() -> None:
        if 0 < artifact.size <= file.tell():
            return
        # A range counts the bytes as they are sent, so a proxy must not compress them.
        headers = {"Accept-Encoding": "identity"}
        if file.tell():
            headers["Range"] = f"bytes={file.tell()}-"
        with connection.open("GET", source, headers=headers) as response:
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # as from an older service
                file.truncate(file.seek(0))
            file.writelines(response.iter_bytes())

    with staged(output) as draft:
        for _ in range(_ATTEMPTS):
            with draft.open("w+b") as file:
                connection.retrying(attempt, file.tell)
                file.seek(0)
                if hashlib.file_digest(file, "sha256").hexdigest() == artifact.sha256:
                    return
        raise QuantryError(
            "checksum_mismatch",
            f"{artifact.name} of {job_id} arrived damaged {_ATTEMPTS} times. Check "
            "the service's storage and any proxy, then run the job again without reuse.",
        )
