"""The beginnings of files whose upload is under way or broke off, by the whole file's SHA-256.

The parts lie in the storage, each named by its range of bytes, so any API can continue what another
began. They may overlap, so that two senders of one file need no lock.
"""

from pathlib import Path
from typing import BinaryIO

from quantry.store.blobs import Blobs, MissingFile
from quantry.store.records import Conflict
from quantry.store.trash import Trash


class PartialUploads:
    """Keeps the parts of a project's unfinished uploads, for a day after the latest part."""

    def __init__(self, blobs: Blobs, trash: Trash) -> None:
        self._blobs = blobs
        self._trash = trash

    def received(self, project: str, sha256: str) -> int:
        """Return how many bytes from the start of a file are here."""
        return max((part.stop for part in self._parts(project, sha256)), default=0)

    def require(self, project: str, sha256: str, offset: int) -> None:
        """Raise a Conflict unless every byte before `offset` is here."""
        if offset and offset > self.received(project, sha256):
            raise _gap(sha256, offset)

    def add(self, project: str, sha256: str, offset: int, path: Path) -> int:
        """Keep a part if it continues the file, and return how many bytes are then here."""
        received, size = self.received(project, sha256), path.stat().st_size
        if not offset <= received < offset + size:
            return received
        self._trash.schedule(project, _folder(sha256))
        self._blobs.put(_key(project, sha256, range(offset, offset + size)), path)
        return offset + size

    def copy_start(self, project: str, sha256: str, size: int, file: BinaryIO) -> None:
        """Write the first `size` bytes of the upload to an empty file."""
        try:
            for part in self._parts(project, sha256):
                file.seek(part.start)
                file.writelines(self._blobs.read(_key(project, sha256, part)))
        except MissingFile as error:  # another sender has finished the same file
            raise _gap(sha256, size) from error
        if file.tell() < size:
            raise _gap(sha256, size)
        file.truncate(size)
        file.seek(size)

    def delete(self, project: str, sha256: str) -> None:
        self._trash.schedule(project, _folder(sha256), at_once=True)
        self._trash.try_to_empty(project)

    def _parts(self, project: str, sha256: str) -> list[range]:
        """Return parts that cover the file's start without a gap, each ending after the last."""
        sizes = self._blobs.sizes_under(f"{project}/{_folder(sha256)}")
        parts, end = [], 0
        for offset, size in sorted((int(name.split("-")[0]), size) for name, size in sizes.items()):
            if offset <= end < offset + size:
                parts.append(range(offset, end := offset + size))
        return parts


def _folder(sha256: str) -> str:
    return f"transfers/{sha256}"


def _key(project: str, sha256: str, part: range) -> str:
    return f"{project}/{_folder(sha256)}/{part.start}-{part.stop}"


def _gap(sha256: str, offset: int) -> Conflict:
    message = (
        f"The service lacks some of the file's first {offset:,} bytes. "
        f"Send from the offset that GET /v1/transfers/{sha256} gives as `received`."
    )
    return Conflict("wrong_offset", message)
