"""The reader of JSON: an array of samples or one sample on each line, read a sample at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from quantry.catalog import limits
from quantry.engine.data.batches import check_sample_count, sentence
from quantry.engine.data.formats.interface import DataSource
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays, Dataset
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.json_text import SPACE, check_nesting, slip_at, without_repeats
from quantry.files.wording import brief

# Only speed depends on this.
_CHUNK_CHARACTERS = 1 << 20
_LONGEST_TOKEN = 32
"""An error this near the end of the buffer may only mean that the rest is still unread."""
_NOT_SPACE = re.compile(f"[^{SPACE}]")


def read_json(source: DataSource) -> Dataset:
    """A record for each object of a JSON array, or for each line of JSON Lines."""
    path, inputs, spool = source.path, source.inputs, source.spool
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    records: dict[str, Arrays] = {}
    unread = spool.add(np.empty(0))  # stands for the value of a key that nothing will use
    try:
        with path.open(encoding=encoding) as text:
            parser = _Parser(text)
            is_array = parser.peek() == "["
            for line, sample in parser.samples():
                where = f"sample {len(records)} (line {line})"
                if not isinstance(sample, dict):
                    raise _invalid(line, 'a sample must be an object like `{"INPUT": [1, 2]}`')
                records[where] = {
                    key: spool.add(_array(value, key, inputs.get(key), where))
                    if key in inputs or key in (LABELS, UNNAMED)
                    else unread
                    for key, value in sample.items()
                }
                check_sample_count(len(records))
    except UnicodeError as error:
        message = f"The dataset is not valid {encoding} text. Save it as UTF-8."
        raise InputError("invalid_json", message) from error
    if len(records) == 1 and not is_array:  # one object, holding whole inputs as an .npz does
        (stacks,) = records.values()
        return Dataset.of_stacks(stacks, typed=False)
    return Dataset(records, typed=False)


def _array(value: Any, key: str, expected: Input | None, where: str) -> Array:
    subject = f"{sentence(where)} gives {key!r}"
    try:
        _check_text_size(np.array(value, object), subject)
        array = np.array(value)
    except ValueError as error:
        raise InputError(
            "shape_mismatch", f"{subject} lists of different lengths. Pad them to one length."
        ) from error
    if array.dtype.hasobject:
        raise InputError(
            "type_mismatch",
            f"{subject} a null, an object or a number too large for 64 bits. Give nested lists "
            "of numbers, with `NaN` for a missing one, or of strings.",
        )
    if array.size == 0 and expected and expected.dims:  # `[[]]` cannot show its later axes
        rest = (dim if isinstance(dim, int) else 0 for dim in expected.dims[array.ndim :])
        kind = np.str_ if expected.dtype.hasobject else expected.dtype
        return np.empty((*array.shape, *rest), kind)
    return array


def _check_text_size(cells: Array, subject: str) -> None:
    """Refuse text too large as an array, where every element is as wide as the longest."""
    if str in map(type, cells.flat):
        longest = max(len(cell) for cell in cells.flat if isinstance(cell, str))
        excess = f"{subject} text that as an array has {{}} bytes"
        limits.enforce(4 * longest * cells.size, limits.SAMPLE_BYTES, excess, "Shorten it.")


def _invalid(line: int, reason: str, fix: str | None = None) -> InputError:
    fix = fix or "Write an array of samples with `json.dump`, or one sample on each line."
    return InputError("invalid_json", f"Line {line} of the dataset is not valid: {reason}. {fix}")


class _Parser:
    """Hands the standard decoder one sample at a time, so that the file may be of any size."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._decoder = json.JSONDecoder(object_pairs_hook=without_repeats)
        self._buffer = ""
        self._position = 0
        self._line = 1

    def samples(self) -> Iterator[tuple[int, Any]]:
        """The file's samples, each with the line that it starts on."""
        if self._skip("["):
            while not self._skip("]"):
                yield self._value()
                if not self._skip(",") and self.peek() != "]":
                    raise _invalid(self._line, "expected `,` or `]` after a sample")
            if self.peek():
                raise _invalid(self._line, "there is more text after the array of samples")
        while self.peek():
            yield self._value()
            self._skip(",")

    def peek(self) -> str:
        """Move to the next character that is not white space. Empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._buffer, self._position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found.group()

    def _skip(self, character: str) -> bool:
        present = self.peek() == character
        self._position += present
        return present

    def _value(self) -> tuple[int, Any]:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                near_end = len(self._buffer) - error.pos < _LONGEST_TOKEN
                if (near_end or error.msg.startswith("Unterminated")) and self._read_more():
                    continue
                self._advance(error.pos)
                text = self._buffer[error.pos : error.pos + 20].partition("\n")[0]
                place = repr(text) if text else "the end"
                reason = f"{error.msg.removesuffix(' at').lower()} at {place}"
                raise _invalid(self._line, reason, slip_at(self._buffer, error.pos)) from error
            except ValueError as error:
                raise _invalid(self._line, brief(error)) from error
            except RecursionError:
                self._check_nesting(len(self._buffer))
                raise
            self._check_nesting(end)
            line = self._line
            self._advance(end)
            return line, value

    def _check_nesting(self, end: int) -> None:
        check_nesting(self._buffer[self._position : end], f"The sample at line {self._line}")

    def _advance(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        pending = len(self._buffer) - self._position
        excess, fix = f"The sample at line {self._line} has {{}} characters", "Save it as .npz."
        limits.enforce(pending, limits.JSON_SAMPLE_CHARACTERS, excess, fix)
        room = limits.JSON_SAMPLE_CHARACTERS + 1 - pending
        more = self._text.read(min(max(_CHUNK_CHARACTERS, pending), room))
        if more:
            self._buffer, self._position = self._buffer[self._position :] + more, 0
        return bool(more)
