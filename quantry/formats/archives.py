"""Zips and folders as lists of members. A member's name is only ever read, never written to."""

import io
import lzma
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from quantry.errors import InputError
from quantry.formats import limits
from quantry.formats.contents import ADVICE, HEAD_BYTES, Role

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_LITTER = re.compile(r"(^|/)(__MACOSX/|\.git/|\.ipynb_checkpoints/|\._|\.DS_Store$|Thumbs\.db$)")
_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field


@dataclass(frozen=True)
class Member:
    """A file in a zip or a folder."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]
    file: Path
    """What holds it on disk: the zip, or the file itself."""
    entry: zipfile.ZipInfo | None = None

    @classmethod
    def of_file(cls, path: Path, name: str) -> "Member":
        return cls(name, path.stat().st_size, partial(_open_file, path), path)

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD_BYTES)

    def offset(self) -> int | None:
        """Where its bytes start in `file`, unless they are compressed."""
        if self.entry is None:
            return 0
        if self.entry.compress_type != zipfile.ZIP_STORED:
            return None
        with self.file.open("rb") as file:
            file.seek(self.entry.header_offset)
            lengths: tuple[int, int] = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
            return file.tell() + sum(lengths)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


@contextmanager
def open_archive(path: Path, role: Role) -> Iterator[list[Member]]:
    """The files of a zip or folder, in natural order, without what desktops leave in them.

    Damage met while reading a member inside the block is reported as bad input too.
    """
    if path.is_dir():
        yield _checked(_folder_members(path), role)
        return
    try:
        with _BoundedReads(io.FileIO(path)) as file, _open_zip(file) as archive:
            file.bounded = False
            members = _checked(_zip_members(archive, path, role), role)
            if any(re.fullmatch(r"[^/]+/data\.pkl", member.name) for member in members):
                raise InputError(
                    "checkpoint", f"The {role} file is a PyTorch checkpoint. {ADVICE[role]}"
                )
            yield members
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # bzip2 reports damage with no number
            raise
        raise InputError(
            "damaged_file",
            f"The {role} is a zip or npz that is cut short or damaged ({error}). "
            "Save or download it again.",
        ) from error


class _BoundedReads(io.BufferedReader):
    """`zipfile` reads a whole index at once, before anyone can count its members."""

    bounded = True

    def read(self, size: int | None = -1, /) -> bytes:
        if self.bounded and size is not None and size > limits.ARCHIVE_INDEX_BYTES:
            raise _too_many_members()
        return super().read(size)


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(file)
    except (NotImplementedError, OSError, ValueError) as error:
        raise zipfile.BadZipFile(error) from error


def _open_file(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        message = f"Cannot read {str(path)!r}: {error.strerror}."
        raise InputError("unreadable_file", message) from error


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except (NotImplementedError, OSError, ValueError) as error:
        raise zipfile.BadZipFile(error) from error


def _zip_members(archive: zipfile.ZipFile, path: Path, role: Role) -> Iterator[Member]:
    for entry in archive.infolist():
        if entry.flag_bits & 1 or entry.compress_type not in _METHODS:
            raise InputError(
                "unsupported_format",
                f"The {role} is a zip that is encrypted or compressed in an unusual way. "
                "Make it again with `python -m zipfile -c OUT.zip FILES`.",
            )
        name = entry.filename
        if not name.endswith(".npy"):  # there the name is a key, and kept to the letter
            name = name.replace("\\", "/")  # as Windows PowerShell writes folders
        if not name.endswith("/"):
            yield Member(name, entry.file_size, partial(_open_entry, archive, entry), path, entry)


def _folder_members(folder: Path) -> Iterator[Member]:
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_file():
                yield Member.of_file(path, path.relative_to(folder).as_posix())


def _checked(found: Iterator[Member], role: Role) -> list[Member]:
    members = []
    for member in found:
        if not _LITTER.search(member.name):
            members.append(member)
        if len(members) > limits.ARCHIVE_MEMBERS:
            raise _too_many_members()
    size = sum(member.size for member in members)
    if size > limits.UNPACKED_BYTES:
        raise InputError(
            "too_large",
            f"The {role} unpacks to {size:,} bytes, and the limit is {limits.UNPACKED_BYTES:,}.",
        )
    return sorted(members, key=lambda member: natural_order(member.name))


def _too_many_members() -> InputError:
    return InputError(
        "too_large",
        f"The archive holds too many files: the limit is {limits.ARCHIVE_MEMBERS:,}. "
        "A few hundred samples are enough.",
    )
