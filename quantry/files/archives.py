"""Zips and folders as lists of members. A member's name is only ever read, never written to."""

import os
import re
import shutil
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import IO, NoReturn

from quantry.catalog import limits
from quantry.errors import InputError
from quantry.files.contents import ADVICE, HEAD_BYTES, Role
from quantry.files.wording import brief, quoted
from quantry.files.zips import Entry, read_index

# `zipfile` unpacks bzip2 and LZMA with no bound: a few hundred bytes become gigabytes in one read.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_LITTER = re.compile(
    r"(^|/)((__MACOSX|\.git|\.ipynb_checkpoints|lost\+found)/|\.[_#]"
    r"|(\.DS_Store|Thumbs\.db|desktop\.ini)$)"
)
_CHECKPOINT = re.compile(r"[^/]+/data\.pkl")
_SEND_LESS = {"model": "Zip only the model.", "dataset": "A few hundred samples are enough."}
_REZIP = "Make it again with `python -m zipfile -c OUT.zip FILES`."


@dataclass(frozen=True, slots=True)
class Member:
    """A file in a zip or a folder."""

    name: str
    size: int
    file: Path
    """The file on disk that holds it: the zip, or the file itself."""
    entry: Entry | None = None

    @classmethod
    def of_file(cls, path: Path, name: str) -> "Member":
        return cls(name, path.stat().st_size, path)

    def open(self) -> IO[bytes]:
        if self.entry:
            return self.entry.open(self.file)
        try:
            return self.file.open("rb")
        except OSError as error:
            raise _unreadable(self.file, error) from error

    def head(self, size: int = HEAD_BYTES) -> bytes:
        """Its first bytes."""
        with self.open() as stream:
            return stream.read(size)

    def read(self) -> bytes:
        return self.head(self.size + 1)  # the end is where a checksum is checked

    def copy_to(self, path: Path) -> None:
        with self.open() as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
            if target.tell() < self.size:
                raise EOFError(f"{quoted(self.name)} is shorter than the zip says")

    def offset(self) -> int | None:
        """Where its bytes start in `file`, or None if they are compressed."""
        if self.entry is None:
            return 0
        if self.entry.method != zipfile.ZIP_STORED:
            return None
        with self.file.open("rb") as file:
            return self.entry.data_offset(file)


def natural_order(member: Member) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", member.name)
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(parts)]


@contextmanager
def open_archive(path: Path, role: Role) -> Iterator[list[Member]]:
    """Every member, in natural order. Damage met while reading them is reported as bad input."""
    with reporting_damage(role):
        members = sorted(scan(path, role), key=natural_order)
        if role == "dataset":
            _refuse_repeated_names(members)
        yield members


def _refuse_repeated_names(members: list[Member]) -> None:
    for name, count in Counter(member.name for member in members).items():
        if count > 1:
            message = f"The data holds {quoted(name)} twice. Keep only one, or rename the other."
            raise InputError("duplicate_key", message)


@contextmanager
def reporting_damage(role: Role) -> Iterator[None]:
    """Turn the errors of a damaged zip into an `InputError`."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(
            "damaged_file",
            f"The {role} is a zip or npz that is cut short or damaged ({brief(error)}). "
            "Save or download it again.",
        ) from error


def scan(path: Path, role: Role) -> Iterator[Member]:
    """The files of a zip or folder one at a time, without what desktops leave in them."""
    unpacked = 0
    found = _folder_members(path) if path.is_dir() else _zip_members(path)
    for count, member in enumerate(found, 1):
        check_member_count(count, role)
        if member.name.endswith("/") or _LITTER.search(member.name.replace("\\", "/")):
            continue
        unpacked += member.size
        check_unpacked_size(unpacked, role)
        check_path_length(member.name)
        if member.entry:
            _check_entry(member.entry, role)
        yield member


def check_member_count(count: int, role: Role) -> None:
    """Refuse an archive with more files than the limit."""
    limits.enforce(count, limits.ARCHIVE_MEMBERS, f"The {role} holds {{}} files", _SEND_LESS[role])


def check_unpacked_size(size: int, role: Role) -> None:
    """Refuse an archive that unpacks to more bytes than the limit."""
    limits.enforce(
        size, limits.UNPACKED_BYTES, f"The {role} unpacks to {{}} bytes", _SEND_LESS[role]
    )


def check_path_length(path: str) -> None:
    """Refuse a path that is longer than the limit."""
    length = len(path.encode(errors="replace"))
    limits.enforce(
        length, limits.PATH_BYTES, f"The path {quoted(path)} has {{}} bytes", "Shorten it."
    )


def _check_entry(entry: Entry, role: Role) -> None:
    if entry.encrypted or entry.method not in _METHODS:
        raise InputError(
            "unsupported_format",
            f"The {role} is a zip that is encrypted, or compressed other than by Deflate. {_REZIP}",
        )
    if entry.link:
        raise InputError(
            "unsupported_format",
            f"{quoted(entry.name)} in the {role} is a symbolic link, not the file itself. {_REZIP}",
        )
    if _CHECKPOINT.fullmatch(entry.name):
        raise InputError("checkpoint", f"The {role} file is a PyTorch checkpoint. {ADVICE[role]}")


def _zip_members(path: Path) -> Iterator[Member]:
    with Member.of_file(path, path.name).open() as file:
        for entry in read_index(file):
            name = entry.name
            if not name.endswith(".npy"):  # a key may be an input's name, with backslashes
                name = name.replace("\\", "/")  # as Windows PowerShell writes folders
            yield Member(name, entry.size, path, entry)


def _folder_members(folder: Path) -> Iterator[Member]:
    """Links are followed, to each folder once. What cannot be read is refused, not passed over."""

    def refuse(error: OSError) -> NoReturn:
        raise _unreadable(error.filename, error) from error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _LITTER.search(f"{name}/"))
        for path in (Path(parent, name) for name in names if not _LITTER.search(name)):
            try:
                status = path.stat()
            except OSError as error:
                refuse(error)
            if S_ISREG(status.st_mode):
                yield Member(path.relative_to(folder).as_posix(), status.st_size, path)


def _unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError("unreadable_file", f"Cannot read {str(path)!r}: {error.strerror}.")
