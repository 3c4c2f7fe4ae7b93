"""Text files as tables: CSV and TSV as spreadsheets save them, told apart from plain lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

from charset_normalizer import from_bytes

from quantry.catalog import limits
from quantry.engine.context import Context
from quantry.engine.data.batches import check_sample_count
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import brief, quoted

csv.field_size_limit(limits.TEXT_BYTES)

MISSING_CELLS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NO_DELIMITER = "\x1f"
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
# These are judgements: the rows that show a file's form, those that may stand above its header,
# and the share of rows that must be equally wide.
_SNIFFED_ROWS, _TITLE_ROWS, _EVEN_SHARE = 200, 10, 0.6


class Row(NamedTuple):
    where: str
    """Such as "line 3 of 'a.csv'"."""
    cells: Sequence[Any]


@dataclass(frozen=True)
class Table:
    """Rows with a cell for each column."""

    file: str
    """Its name in an archive. A lone file has none."""
    columns: list[str]
    rows: list[Row]
    named: bool = True
    """Without a header, the columns are called 1, 2, 3 and so on."""


def plain_name(name: str) -> str:
    """A name without what people vary: case, spaces, punctuation and the width of letters."""
    return re.sub(r"[\W_]+", "_", normalize("NFKC", name).casefold()).strip("_")


def subject(file: str) -> str:
    """What a message calls a file of the data."""
    return quoted(file) if file else "the data"


def place(unit: str, number: int, file: str) -> str:
    """Names a line or a row of a file."""
    return f"{unit} {number} of {quoted(file)}" if file else f"{unit} {number}"


def decoded(member: Member, context: Context) -> str:
    """A file's text, with plain line ends."""
    excess = f"The text of {subject(member.name)} has {{}} bytes"
    limits.enforce(member.size, limits.TEXT_BYTES, excess, "A few thousand lines are enough.")
    found = from_bytes(member.read(), cp_isolation=_ENCODINGS, threshold=100.0)
    if not found:
        message = f"The text of {subject(member.name)} is in an unknown encoding. Save it as UTF-8."
        raise InputError("unknown_encoding", message)
    best = min(found, key=lambda match: "utf_8" not in match.could_be_from_charset)
    if not any(name.startswith("utf") for name in best.could_be_from_charset):
        context.warn(
            "encoding_assumed",
            f"The text of {subject(member.name)} is not UTF-8, and was read as Western European "
            "(Windows-1252). If it is in another language, save it as UTF-8.",
        )
    return re.sub(r"\r+\n?", "\n", str(best).replace("\ufeff", "")).rstrip("\x1a")


def lines_of(text: str, file: str) -> Table:
    """A table of one column, with a row for each line that is not blank."""
    lines = enumerate(text.split("\n"), 1)
    rows = [Row(place("line", number, file), [line]) for number, line in lines if line.strip()]
    check_sample_count(len(rows))
    return Table(file, ["text"], rows)


def parse_table(text: str, file: str, known: Collection[str], may_be_prose: bool) -> Table | None:
    """Read a table, or give None for what is only lines of prose.

    `known` has the plain names that a header is likely to hold.
    """
    stated = re.match(r'"?sep=(.)"?\n', text)  # Excel's own way to name the delimiter
    text = "\n" + text[stated.end() :] if stated else text
    delimiters = stated[1] if stated else "\t;,|" + " " * (not may_be_prose)
    readings = [_Reading.of(text, delimiter, known) for delimiter in delimiters]
    best = max(readings, key=lambda one: (one.has_known_name, one.width > 1, one.evenness))
    if best.width < 2 or not (best.has_known_name or best.evenness >= _EVEN_SHARE):
        best = _Reading.of(text, _NO_DELIMITER, known)
    if not best.rows or (may_be_prose and not best.is_surely_a_table):
        return None
    return _table(text, file, best)


@dataclass(frozen=True)
class _Reading:
    """The first rows of a file, cut at one delimiter."""

    delimiter: str
    rows: list[list[str]]
    """From the header or the first row of data on."""
    skipped: int
    has_known_name: bool

    @classmethod
    def of(cls, text: str, delimiter: str, known: Collection[str]) -> "_Reading":
        rows = [cells for _, cells in islice(_records(text, delimiter, False), _SNIFFED_ROWS)]
        usual = Counter(sum(map(bool, map(str.strip, row))) for row in rows).most_common(1)
        width, top = usual[0][0] if usual else 0, rows[:_TITLE_ROWS]
        for index, row in enumerate(top):
            stands_out = len(row) > 1 or delimiter == _NO_DELIMITER
            fits = index == 0 or (len(row) >= width > 1)
            if stands_out and fits and _is_header(row) and set(map(plain_name, row)) & set(known):
                return cls(delimiter, rows[index:], index, has_known_name=True)
        wide = (i for i, row in enumerate(top) if sum(map(bool, row)) > width / 2)
        start = next(wide, 0)
        return cls(delimiter, rows[start:], start, has_known_name=False)

    @property
    def width(self) -> int:
        return len(self.rows[0]) if self.rows else 0

    @property
    def evenness(self) -> float:
        return sum(len(row) == self.width for row in self.rows) / max(len(self.rows), 1)

    @property
    def has_header(self) -> bool:
        counted = [cell for cell in self.rows[0] if cell]
        by_pandas = len(counted) > 1 and counted == list(map(str, range(len(counted))))
        return self.has_known_name or by_pandas or _is_header(self.rows[0])

    @property
    def is_surely_a_table(self) -> bool:
        """Prose has commas too, but not equally many in each line, and with a space after each."""
        if self.has_known_name or self.width < 2:
            return self.has_known_name
        if self.delimiter == "\t":
            return self.evenness > 0.9 and sum(bool(row[0]) for row in self.rows) > 1
        spaced = any(cell.startswith(" ") for cell in self.rows[0][1:])
        return self.evenness == 1 and len(self.rows) > 2 and not spaced


def _is_header(row: Sequence[str]) -> bool:
    names = [cell.strip() for cell in row]
    is_sentence = any(len(name.split()) > 4 or name.endswith((".", "!", "?")) for name in names)
    return not is_sentence and not any(map(_NUMBER.fullmatch, names))


def _records(text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the line that it starts on."""
    # A TSV seldom quotes its cells, and then a quotation mark is just text.
    plain = delimiter == "\t" and re.search(r'(^|\t)"([^"\t\n]*"[^"\t\n]|[^"]*\Z)', text, re.M)
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL,
        skipinitialspace=delimiter == " " or strict,
        strict=strict,
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            "invalid_table",
            f"The row at line {line} has a stray quotation mark ({brief(error)}). Put the whole "
            "cell in quotes, and double those inside it.",
        ) from error


def _table(text: str, file: str, reading: _Reading) -> Table:
    first = [cell.strip() for cell in reading.rows[0]]
    excess = f"The table in {subject(file)} has {{}} columns"
    limits.enforce(len(first), limits.TABLE_COLUMNS, excess, "Save the samples as arrays.")
    named, rows = reading.has_header, list[Row]()
    records = islice(_records(text, reading.delimiter, True), reading.skipped, None)
    for line, found in records:
        cells, where = [cell.strip() for cell in found], place("line", line, file)
        if any(cells[len(first) :]):
            raise InputError(
                "invalid_table",
                f"The row at {where} has {len(cells)} cells, and the first row has {len(first)}. "
                f"Put quotes around each cell that holds {reading.delimiter!r}.",
            )
        if not named or cells != first:  # files that were joined repeat their header
            rows.append(Row(where, (cells + [""] * len(first))[: len(first)]))
            check_sample_count(len(rows))
    names = first if named else [str(number + 1) for number in range(len(first))]
    used = [i for i in range(len(first)) if (named and first[i]) or any(r.cells[i] for r in rows)]
    rows = [Row(row.where, [row.cells[i] for i in used]) for row in rows]
    return Table(file, [names[i].removeprefix("# ") for i in used], rows, named)
