"""Files in object storage: a folder, or anything else that obstore has a URL for."""

import hashlib
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from quantry.errors import QuantryError

_CHUNK_BYTES = 1 << 20
_PROBE = "ready"
_ABANDONED_SECONDS = 3600


class StorageError(QuantryError):
    def __init__(self, cause: Exception) -> None:
        # obstore follows its one-line message with a dump of the Rust error.
        reason = str(cause).partition("\n")[0]
        super().__init__("storage_unavailable", f"The blob storage failed: {reason}")


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise StorageError(error) from error


class Blobs:
    def __init__(self, url: str) -> None:
        with _storage_errors():
            self._store = _open(url)

    def put(self, key: str, path: Path) -> None:
        """A reader finds all of the file or none of it."""
        with _storage_errors():
            self._store.put(key, path, max_concurrency=4)

    def put_if_missing(self, key: str, path: Path) -> None:
        with _storage_errors():
            try:
                self._store.head(key)
            except FileNotFoundError:
                self.put(key, path)

    def fetch(self, key: str, path: Path) -> None:
        with _storage_errors(), path.open("wb") as file:
            file.writelines(self._store.get(key).stream(_CHUNK_BYTES))

    async def stream(self, key: str) -> AsyncIterator[bytes]:
        with _storage_errors():
            return (await self._store.get_async(key)).stream(_CHUNK_BYTES)

    def delete(self, key: str) -> None:
        with _storage_errors(), suppress(FileNotFoundError):
            self._store.delete(key)

    def delete_under(self, prefix: str) -> None:
        with _storage_errors():
            for blob in self._store.list(prefix).collect():
                self.delete(blob["path"])

    def check(self) -> None:
        """Raise unless the storage takes a write."""
        with _storage_errors():
            self._store.put(_PROBE, b"")

    def sweep(self) -> None:
        """Remove the staging files, `KEY#1`, that a killed process leaves in a local folder."""
        if not isinstance(self._store, LocalStore) or self._store.prefix is None:
            return
        for pattern in ("*/blobs/*#[0-9]*", "*/jobs/*/*/*#[0-9]*"):
            for file in self._store.prefix.glob(pattern):
                with suppress(FileNotFoundError):
                    if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                        file.unlink()


def _open(url: str) -> ObjectStore:
    if "://" not in url:
        url = Path(url).absolute().as_uri()
    if url.startswith("file://"):
        return LocalStore.from_url(url, mkdir=True, automatic_cleanup=True)
    return from_url(url)
