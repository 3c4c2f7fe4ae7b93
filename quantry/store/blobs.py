"""Files in object storage: a folder, or anything else that obstore has a URL for."""

import asyncio
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from quantry.errors import QuantryError

# A judgement, not tuned: few calls, and little memory for each transfer.
_CHUNK_BYTES = 1 << 20
# S3's limits on a multipart upload.
_LEAST_PART_BYTES = 5 << 20
_MOST_PARTS = 10_000
LINKED_BYTES = 1 << 30
"""From this size on a file is shared and not copied, where it can be. It is a judgement."""
_PROBE = ".ready"  # no project can have this name
# Judgements, not tuned. No live write leaves a staging file untouched for an hour, a request should
# learn of an outage within seconds, and a transfer may pause for longer than that.
_ABANDONED_SECONDS = 3600
_ANSWER_SECONDS = 5
_SILENCE_SECONDS = 30
_CONNECTION_OPTIONS = ("allow_http", "proxy_url", "proxy_ca_certificate", "proxy_excludes")


class StorageError(QuantryError):
    """The storage does not answer, or refuses the work. It may do so again later."""

    def __init__(self, cause: Exception) -> None:
        # obstore follows its one-line message with a dump of the Rust error.
        reason = str(cause).partition("\n")[0] or type(cause).__name__
        super().__init__("storage_unavailable", f"The blob storage failed: {reason}")


class MissingFile(QuantryError):
    """The storage answers, and lacks a file that a record names. Waiting cannot help."""

    def __init__(self) -> None:
        super().__init__(
            "file_missing",
            "The storage has lost a file that is on record. If it is an upload, send it again; "
            "if it is a result, submit the job again with `reuse` false.",
        )


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise StorageError(error) from error


class Blobs:
    """The files of a service, by key, in a folder or a bucket."""

    def __init__(self, url: str) -> None:
        self.folder: Path | None = None
        """Where the blobs are, if they are on this machine."""
        self._brief: ObjectStore
        self._bulk: ObjectStore
        if "://" not in url:
            url = Path(url).expanduser().absolute().as_uri()
        with _storage_errors():
            if url.startswith("file://"):
                local = LocalStore.from_url(url, mkdir=True, automatic_cleanup=True)
                self._brief, self._bulk, self.folder = local, local, local.prefix
            else:
                self._brief = _client(url, _ANSWER_SECONDS / 2, timeout=f"{_ANSWER_SECONDS}s")
                # Only silence ends a transfer, because a download lasts as long as its reader.
                silence = f"{_SILENCE_SECONDS}s"
                self._bulk = _client(
                    url, _SILENCE_SECONDS * 1.5, timeout="1d", read_timeout=silence
                )

    def put(self, key: str, path: Path, durable: bool = True) -> None:
        """Store a file that will not change, so that a reader finds all of it or none of it.

        One that need not be `durable` may be lost or damaged in a power cut.
        """
        with _storage_errors():
            size = path.stat().st_size
            if not (
                self.folder
                and (size >= LINKED_BYTES or not durable)
                and _link(path, self.folder / key)
            ):
                part_bytes = max(_LEAST_PART_BYTES, size // _MOST_PARTS + 1)
                self._bulk.put(key, path, chunk_size=part_bytes, max_concurrency=4)
            if self.folder and durable:
                _flush(self.folder, key)

    def link(self, key: str, path: Path) -> bool:
        """Give a stored file a second name, if it is on the same disk. Never write to it."""
        return self.folder is not None and _link(self.folder / key, path)

    def has(self, key: str, size: int) -> bool:
        """Return whether a file of this size is stored under the key."""
        with _storage_errors(), suppress(FileNotFoundError):
            return self._brief.head(key)["size"] == size
        return False

    def sizes_under(self, prefix: str) -> dict[str, int]:
        """Return the size of each file in a folder, by its name."""
        with _storage_errors():
            found = self._brief.list(prefix).collect()
        return {blob["path"].removeprefix(f"{prefix}/"): blob["size"] for blob in found}

    def put_if_missing(self, key: str, path: Path) -> None:
        if not self.has(key, path.stat().st_size):
            self.put(key, path)

    def read(self, key: str) -> Iterator[bytes]:
        with _storage_errors(), self._expected(key):
            yield from self._bulk.get(key).stream(_CHUNK_BYTES)

    async def stream(self, key: str, part: range | None = None) -> AsyncIterator[bytes]:
        """Return the chunks of a file or of a part, or raise at once if the storage is silent."""
        options: Any = {"range": (part.start, part.stop)} if part else {}
        with _storage_errors(), self._expected(key):
            asked = self._bulk.get_async(key, options=options)
            answer = await asyncio.wait_for(asked, _ANSWER_SECONDS)
        return _guarded(answer.stream(_CHUNK_BYTES))

    @contextmanager
    def _expected(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            # A disk that is not mounted, or a bucket that is gone, answers in the same way.
            if self.folder and not self.folder.joinpath(*key.split("/")[:2]).is_dir():
                raise
            self.sizes_under(_PROBE)  # a listing fails without its bucket
            raise MissingFile from error

    def delete(self, key: str) -> None:
        with _storage_errors(), suppress(FileNotFoundError):
            self._brief.delete(key)

    def delete_under(self, prefix: str) -> None:
        with _storage_errors():
            for blob in self._brief.list(prefix).collect():
                self.delete(blob["path"])
        if self.folder:  # whose listing hides the staging files of a killed process
            shutil.rmtree(self.folder / prefix, ignore_errors=True)

    def check(self, number: int) -> None:
        """Raise unless the storage takes a write, to the test file of that number."""
        with _storage_errors():
            self._brief.put(f"{_PROBE}-{number}", b"1")  # an empty file would fit on a full disk

    def sweep(self) -> None:
        """Remove the staging files, `KEY#1`, that a killed process leaves in a local folder."""
        if not self.folder:
            return
        for pattern in ("*/blobs/*#[0-9]*", "*/jobs/*/*/*#[0-9]*"):
            for file in self.folder.glob(pattern):
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        file.unlink()


def _client(url: str, retry_seconds: float, **timeouts: str) -> ObjectStore:
    """Open a remote store with few retries: obstore's defaults hide an outage for three minutes."""
    # Options that are given replace all that obstore would have read from the environment.
    variables = {name: os.environ.get(f"AWS_{name.upper()}") for name in _CONNECTION_OPTIONS}
    options: Any = {name: value for name, value in variables.items() if value} | timeouts
    return from_url(
        url,
        client_options=options,
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=retry_seconds)},
    )


async def _guarded(chunks: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    with _storage_errors():
        async for chunk in chunks:
            yield chunk


def _link(source: Path, path: Path) -> bool:
    staging = path.with_name(f"{path.name}#{secrets.randbelow(1 << 32)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging.hardlink_to(source)
        staging.replace(path)
    except OSError:  # another disk, or one without links
        return False
    finally:
        with suppress(OSError):
            staging.unlink()
    return True


def _flush(folder: Path, key: str) -> None:
    """Sync a file and its folders to disk, so that no record outlives its file in a power cut."""
    for part in (Path(key), *Path(key).parents):
        descriptor = os.open(folder / part, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
