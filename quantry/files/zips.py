"""A zip's index, read one entry at a time.

`zipfile.ZipFile` holds the whole index in memory, over 500 bytes for each entry, before anyone can
count them. The layouts are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
"""

import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISLNK
from typing import IO, Any, cast
from zipfile import BadZipFile

# Each record's signature, and those of its fields that matter here.
_LOCAL_HEADER = b"PK\x03\x04", struct.Struct("<22xHH")
_ENTRY = b"PK\x01\x02", struct.Struct("<4xHH4xLLLHHH6xHL")
_END = b"PK\x05\x06", struct.Struct("<8xLL2x")
_END_64 = b"PK\x06\x06", struct.Struct("<36xQQ")
_LOCATOR_64 = b"PK\x06\x07", struct.Struct("<4xQ4x")

_END_BYTES, _LOCATOR_BYTES, _LONGEST_COMMENT = 22, 20, 0xFFFF
_END_64_BYTES = 56
_SEVERAL = "several were written to one file, and its index lists only one of them"
_ENCRYPTED, _UTF_8 = 1, 1 << 11
_EXTRA_64, _SEE_EXTRA = 1, 0xFFFFFFFF


@dataclass(frozen=True, slots=True)
class Entry:
    """What a zip's index says about one of its files."""

    name: str
    size: int
    packed_size: int
    header_offset: int
    checksum: int
    method: int
    encrypted: bool
    link: bool

    def data_offset(self, file: IO[bytes]) -> int:
        """Seek to the start of the entry's stored bytes, and return that position."""
        file.seek(self.header_offset)
        name_length, extra_length = _record(file, _LOCAL_HEADER)
        return file.seek(name_length + extra_length, os.SEEK_CUR)

    def open(self, path: Path) -> IO[bytes]:
        """Open the entry's contents. Reading them to the end checks the checksum."""
        info = zipfile.ZipInfo(self.name)
        info.file_size, info.compress_size = self.size, self.packed_size
        info.compress_type, info.CRC = self.method, self.checksum
        with ExitStack() as on_failure:
            file = on_failure.enter_context(path.open("rb"))
            self.data_offset(file)
            on_failure.pop_all()
        return cast(IO[bytes], _EntryStream(file, "r", info, close_fileobj=True))


class _EntryStream(zipfile.ZipExtFile):
    # How much is inflated at a time, whatever the size that the entry claims.
    MAX_N = MAX_SEEK_READ = 1 << 20


def read_index(file: IO[bytes]) -> Iterator[Entry]:
    """The entries of a zip, in its own order. A damaged index raises `BadZipFile`."""
    start, end = _index_span(file)
    file.seek(start)
    packed, first = 0, start
    while file.tell() < end:
        entry = _entry(file)
        packed += entry.packed_size
        # Entries that share their bytes are how a small zip unpacks to terabytes.
        if max(packed, entry.header_offset + entry.packed_size) > start:
            raise BadZipFile("its files overlap")
        first = min(first, entry.header_offset)
        yield entry
    if first:  # as when `numpy.savez` is called twice on one open file
        raise BadZipFile(_SEVERAL)


def _index_span(file: IO[bytes]) -> tuple[int, int]:
    size = file.seek(0, os.SEEK_END)
    tail = file.seek(max(0, size - _END_BYTES - _LONGEST_COMMENT))
    found = file.read().rfind(_END[0])
    if found < 0:
        raise BadZipFile("it has no index")
    end = file.seek(tail + found)
    length, start = _record(file, _END)
    locator = file.seek(max(0, end - _LOCATOR_BYTES))
    if file.read(len(_LOCATOR_64[0])) == _LOCATOR_64[0]:
        file.seek(locator)
        file.seek(min(size, *_record(file, _LOCATOR_64)))
        length, start = _record(file, _END_64)
    if start + length > end:
        raise BadZipFile("its index lies past its end")
    if end - start - length > _END_64_BYTES + _LOCATOR_BYTES:  # as when files are concatenated
        raise BadZipFile(_SEVERAL)
    return start, start + length


def _entry(file: IO[bytes]) -> Entry:
    flags, method, checksum, packed_size, size, *lengths, mode, offset = _record(file, _ENTRY)
    name, extra, _comment = map(file.read, lengths)
    wide = _wide_numbers(extra)
    size, packed_size, offset = (
        next(wide, number) if number == _SEE_EXTRA else number
        for number in (size, packed_size, offset)
    )
    text = name.decode("utf-8" if flags & _UTF_8 else "cp437", errors="replace")
    encrypted = bool(flags & _ENCRYPTED)
    return Entry(text, size, packed_size, offset, checksum, method, encrypted, S_ISLNK(mode))


def _wide_numbers(extra: bytes) -> Iterator[int]:
    """The sizes and the offset that did not fit in 32 bits."""
    position = 0
    while position + 4 <= len(extra):
        kind, length = struct.unpack_from("<HH", extra, position)
        position += 4 + length
        if kind == _EXTRA_64 and position <= len(extra):
            yield from struct.unpack_from(f"<{length // 8}Q", extra, position - length)


def _record(file: IO[bytes], record: tuple[bytes, struct.Struct]) -> tuple[Any, ...]:
    signature, layout = record
    start, data = file.read(len(signature)), file.read(layout.size)
    if start != signature or len(data) < layout.size:
        raise BadZipFile("a header is not where the index says")
    return layout.unpack(data)
