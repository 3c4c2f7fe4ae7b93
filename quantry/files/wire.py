"""Protocol Buffers' wire format, read from a stream that seeks past whatever is not needed."""

import io
from collections.abc import Iterator
from typing import IO, cast

from quantry.catalog import limits

VARINT, BYTES = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}
# A judgement, not tuned: far longer than any name, and small enough to hold.
_LONGEST_TEXT = 1 << 20


class WireError(Exception):
    """The bytes are not a whole message. The text continues "The model is damaged: "."""


class Wire:
    """A reader of Protocol Buffers fields that counts them against the limit."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = io.BufferedReader(cast(io.RawIOBase, stream))  # a zip's own reads are slow
        self._fields_seen = 0
        self.position = 0

    def fields(self, length: int) -> Iterator[tuple[int, int, int]]:
        """The fields of the message that starts here: number, wire type, and value or length."""
        end = self.position + length
        while self.position < end:
            self._fields_seen += 1
            if self._fields_seen > limits.MODEL_FIELDS:
                excess, fix = "The model's graph has {} fields", "Split the model into parts."
                limits.enforce(self._fields_seen, limits.MODEL_FIELDS, excess, fix)
            number, kind = divmod(self._varint(), 8)
            if number and kind in (VARINT, BYTES):
                value = self._varint()
            elif number and kind in _FIXED_LENGTHS:
                value = _FIXED_LENGTHS[kind]
            else:
                raise WireError("it is not valid Protocol Buffers")
            stop = self.position + (0 if kind == VARINT else value)
            if stop > end:
                raise WireError("it ends too early")
            yield number, kind, value
            if self.position != stop:
                self._stream.seek(stop - self.position, io.SEEK_CUR)
                self.position = stop

    def text(self, length: int) -> str:
        """Read the current field as a string."""
        if length > _LONGEST_TEXT:
            raise WireError("a name is implausibly long")
        data = self._stream.read(length)
        self.position += length
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            raise WireError("a name is not UTF-8") from error

    def _varint(self) -> int:
        value = shift = 0
        while shift < 70 and (byte := self._stream.read(1)):
            self.position += 1
            value |= (byte[0] & 0x7F) << shift
            if byte[0] < 0x80:
                return value
            shift += 7
        raise WireError("it ends too early" if shift < 70 else "it is not valid Protocol Buffers")
