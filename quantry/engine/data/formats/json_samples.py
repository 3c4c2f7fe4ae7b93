"""The reader of JSON: an array of samples or one sample on each line, read a sample at a time."""

import io
import json
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from quantry.catalog import limits
from quantry.catalog.data_formats import JSON
from quantry.engine.data.batches import check_sample_count, sentence
from quantry.engine.data.formats.arrays import holding
from quantry.engine.data.raw.tables import Row, Table, place, subject
from quantry.engine.data.raw.texts import prepare_tables
from quantry.engine.data.signature import Input
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import LABELS, UNNAMED, Arrays, Dataset
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.contents import identify
from quantry.files.json_text import SPACE, check_nesting, slip_at, without_repeats
from quantry.files.wording import brief

# Only speed depends on this.
_CHUNK_CHARACTERS = 1 << 20
_LONGEST_TOKEN = 32
"""An error this near the end of the buffer may only mean that the rest is still unread."""
_NOT_SPACE = re.compile(f"[^{SPACE}]")


def read_json(source: DataSource) -> Dataset:
    """A record for each object of a JSON array, or for each line of JSON Lines."""
    files = [one for one in source.members if one.name.lower().endswith(".jsonl")]
    files = files or holding(JSON, source.members, source.context)
    with closing(_objects(files[0])) as objects:
        first = next(objects, (0, False, {}))[2]
    if _has_words(first) and not first.keys() & {*source.inputs, UNNAMED}:
        return prepare_tables([_table(file) for file in files], source)
    inputs, spool, is_stack = source.inputs, source.spool, False
    records: dict[str, Arrays] = {}
    unread = spool.add(np.empty(0))  # stands for the value of a key that nothing will use
    for file in files:
        for line, is_listed, sample in _objects(file):
            where, is_stack = (
                f"sample {len(records)} ({place('line', line, file.name)})",
                not is_listed,
            )
            records[where] = {
                key: spool.add(_array(value, key, inputs.get(key), where))
                if key in inputs or key in (LABELS, UNNAMED)
                else unread
                for key, value in sample.items()
            }
            check_sample_count(len(records))
    if len(records) == 1 and is_stack:  # one object, holding whole inputs as an .npz does
        (stacks,) = records.values()
        return Dataset.of_stacks(stacks, typed=False)
    return Dataset(records, typed=False)


def holds_words(path: Path) -> bool:
    """Whether JSON data has no list of numbers in its first sample, and so no tensors."""
    if path.is_dir() or identify(Member.of_file(path, "").head()) != JSON.name:
        return True  # an archive of JSON, which no earlier release took
    with closing(_objects(Member.of_file(path, ""))) as objects:
        first = next(objects, (0, False, {}))[2]
    lists = (value for key, value in first.items() if key != "messages")
    return _has_words(first) and not any(isinstance(value, list) for value in lists)


def _has_words(sample: dict[str, Any]) -> bool:
    return any(isinstance(value, str) or key == "messages" for key, value in sample.items())


def _objects(file: Member) -> Generator[tuple[int, bool, dict[str, Any]], None, None]:
    """Each object, with its line and whether it is an item of an array."""
    encoding = json.detect_encoding(file.head(4))
    try:
        with io.TextIOWrapper(file.open(), encoding) as text:
            parser = _Parser(text)
            is_array = parser.peek() == "["
            for line, sample in parser.samples():
                if not isinstance(sample, dict):
                    raise _invalid(line, 'a sample must be an object like `{"INPUT": [1, 2]}`')
                yield line, is_array, sample
    except UnicodeError as error:
        message = f"The dataset is not valid {encoding} text. Save it as UTF-8."
        raise InputError("invalid_json", message) from error


def _table(file: Member) -> Table:
    excess = f"The text of {subject(file.name)} has {{}} bytes"
    limits.enforce(file.size, limits.TEXT_BYTES, excess, "A few thousand lines are enough.")
    objects = [(line, sample) for line, _, sample in islice(_objects(file), limits.SAMPLES + 1)]
    check_sample_count(len(objects))
    columns = list(dict.fromkeys(key for _, sample in objects for key in sample))
    limits.enforce(len(columns), limits.TABLE_COLUMNS, "The objects have {} keys", "Use fewer.")
    rows = [
        Row(f"sample {index} ({place('line', line, file.name)})", list(map(sample.get, columns)))
        for index, (line, sample) in enumerate(objects)
    ]
    return Table(file.name, columns, rows)


def _array(value: Any, key: str, expected: Input | None, where: str) -> Array:
    said = f"{sentence(where)} gives {key!r}"
    try:
        _check_text_size(np.array(value, object), said)
        array = np.array(value)
    except ValueError as error:
        raise InputError(
            "shape_mismatch", f"{said} lists of different lengths. Pad them to one length."
        ) from error
    if array.dtype.hasobject:
        raise InputError(
            "type_mismatch",
            f"{said} a null, an object or a number too large for 64 bits. Give nested lists "
            "of numbers, with `NaN` for a missing one, or of strings.",
        )
    if array.size == 0 and expected and expected.dims:  # `[[]]` cannot show its later axes
        rest = (dim if isinstance(dim, int) else 0 for dim in expected.dims[array.ndim :])
        kind = np.str_ if expected.dtype.hasobject else expected.dtype
        return np.empty((*array.shape, *rest), kind)
    return array


def _check_text_size(cells: Array, said: str) -> None:
    """Refuse text too large as an array, where every element is as wide as the longest."""
    if str in map(type, cells.flat):
        longest = max(len(cell) for cell in cells.flat if isinstance(cell, str))
        excess = f"{said} text that as an array has {{}} bytes"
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
