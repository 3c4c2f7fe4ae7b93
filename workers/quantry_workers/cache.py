"""Copies of uploads on a worker's disk, by hash. Workers on one machine may share the folder.

A job gets a copy of its own, which is checked as it is made. So a job cannot alter the cache,
removing an entry harms no job, and a damaged entry is never used.
"""

import fcntl
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

# A judgement, not tuned: few system calls, and little memory.
_CHUNK_BYTES = 1 << 20
_ENTRIES = "[0-9a-f]" * 64

_log = logging.getLogger(__name__)


def write_checked(chunks: Iterable[bytes], path: Path, sha256: str) -> bool:
    """Write chunks to a file, and return whether they have this SHA-256."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    return digest.hexdigest() == sha256


class BlobCache:
    """A folder of files named by their SHA-256, which evicts the least recently used."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes

    def copy_to(self, sha256: str, path: Path) -> bool:
        """Copy an entry to `path`, and return False if there is no undamaged one."""
        try:
            entry = (self._folder / sha256).open("rb")
        except OSError:
            return False
        with entry:
            sound = write_checked(iter(partial(entry.read, _CHUNK_BYTES), b""), path, sha256)
        with suppress(OSError):
            (os.utime if sound else os.unlink)(entry.name)
        return sound

    def keep(self, sha256: str, path: Path) -> None:
        """Add a file if it fits and no other process is adding one.

        No job waits or fails for this.
        """
        size = path.stat().st_size
        if size > self._most_bytes:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with suppress(BlockingIOError), self._locked():
                # Or the copy that this one replaces would push another entry out.
                (self._folder / sha256).unlink(missing_ok=True)
                self._shrink(self._most_bytes - size)
                self._add(sha256, path)
        except OSError as error:
            _log.warning("Cannot add to the cache in %s: %s", self._folder, error)

    def purge(self, deleted: Callable[[list[str]], Iterable[str]]) -> None:
        """Remove the entries whose hashes `deleted` picks, and any copy that was left half made."""
        try:
            for sha256 in deleted([entry.name for entry in self._folder.glob(_ENTRIES)]):
                (self._folder / sha256).unlink(missing_ok=True)
            if (incoming := self._folder / "incoming").exists():
                with suppress(BlockingIOError), self._locked():
                    incoming.unlink(missing_ok=True)
        except OSError as error:
            _log.warning("Cannot remove deleted uploads from %s: %s", self._folder, error)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with (self._folder / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def _add(self, sha256: str, path: Path) -> None:
        incoming = self._folder / "incoming"
        try:
            shutil.copyfile(path, incoming)
            incoming.replace(self._folder / sha256)
        finally:
            incoming.unlink(missing_ok=True)

    def _shrink(self, most_bytes: int) -> None:
        """Remove the least recently used entries until the rest fit in `most_bytes`."""
        entries = {entry: entry.stat() for entry in self._folder.glob(_ENTRIES)}
        total = sum(stat.st_size for stat in entries.values())
        for entry in sorted(entries, key=lambda entry: entries[entry].st_mtime_ns):
            if total > most_bytes:
                entry.unlink(missing_ok=True)
                total -= entries[entry].st_size
