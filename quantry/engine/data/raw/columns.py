"""Which column of a table holds the text, the second text and the label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from quantry.engine.context import Context
from quantry.engine.data.raw.tables import Table, plain_name, subject
from quantry.engine.data.source import DataSource
from quantry.errors import InputError
from quantry.files.wording import listed, quoted, recipe_fields
from quantry.schemas.inputs import Columns

# The usual names, the surest first.
_TEXTS = (
    *("text", "messages", "query", "question", "premise", "sentence1", "sentence_1", "text1"),
    *("sentence", "prompt", "source", "input", "review", "content", "document", "article"),
)
_PAIRS = (
    *("text_pair", "passage", "context", "hypothesis", "sentence2", "sentence_2", "text2"),
    *("document", "sentence"),
)
LABEL_NAMES = (
    *("label", "labels", "transcription", "target", "class", "sentiment", "category", "y"),
    *("relevance", "translation", "summary"),
)
FILE_NAMES = ("file_name", "filename", "file", "path", "image", "audio")
# A judgement: a column whose cells have this many words on average holds prose.
_PROSE_WORDS = 2.5


@dataclass(frozen=True)
class TextColumns:
    """The positions of a table's columns."""

    text: int
    pair: int | None
    label: int | None


def known_names(source: DataSource) -> set[str]:
    """The plain names by which a row is recognised as a header."""
    named = source.processing.columns
    given = (named.text, named.text_pair, named.label, *(named.features or ()))
    words = (name for name in (*given, *source.inputs) if name and not name.isdigit())
    return {*map(plain_name, words), *_TEXTS, *_PAIRS, *LABEL_NAMES, *FILE_NAMES}


def position_of(name: str, table: Table) -> int:
    """The position of the column that the recipe names."""
    found = table.columns.index(name) if name in table.columns else first_of([name], table)
    if found is None:
        raise InputError(
            "missing_column",
            f"The recipe names the column {quoted(name)}, but {subject(table.file)} has "
            f"{listed(table.columns)}.",
        )
    return found


def first_of(names: Iterable[str], table: Table, taken: Sequence[int | None] = ()) -> int | None:
    """The position of the first of these names that a column has, other than those `taken`."""
    plain = [plain_name(column) for column in table.columns]
    for name in map(plain_name, names):
        found = [i for i, column in enumerate(plain) if column == name and i not in taken]
        if len(found) > 1:
            message = f"{len(found)} columns are called {quoted(name)}. Rename all but one."
            raise InputError("duplicate_key", message)
        if found:
            return found[0]
    return None


def text_columns(table: Table, named: Columns, pairs: bool, context: Context) -> TextColumns:
    """Go by the recipe, then by the usual names, then by what the cells hold.

    `pairs` says that the task needs two texts.
    """
    text, pair, label = (
        position_of(name, table) if name else None
        for name in (named.text, named.text_pair, named.label)
    )
    text = first_of(_TEXTS, table, [pair, label]) if text is None else text
    pair = first_of(_PAIRS, table, [text, label]) if pair is None else pair
    label = first_of(LABEL_NAMES, table, [text, pair]) if label is None else label
    free = [i for i in range(len(table.columns)) if i not in (text, pair, label)]
    prose = [i for i in free if _is_prose(table, i)] or [i for i in free if _has_words(table, i)]
    lacking = (text is None) + (pairs and pair is None)
    if lacking and pairs and len(prose) < lacking:
        prose = [i for i in free if _has_words(table, i)]
    if lacking and len(prose) != lacking and (table.named or len(prose) not in (1, 2)):
        raise _unclear(table, pairs, prose, text)
    if lacking:
        text = prose.pop(0) if text is None else text
        pair = prose.pop(0) if prose and pair is None else pair
        used = [table.columns[i] for i in (text, pair) if i is not None]
        context.warn(
            "columns_assumed",
            f"The text was taken from the columns {listed(used)}. If that is wrong, name the right "
            "ones in the recipe's `columns`.",
        )
    assert text is not None
    rest = [i for i in free if i not in (text, pair)]
    if label is None and len(rest) == 1 and _has_few_values(table, rest[0]):
        label = rest[0]
    return TextColumns(text, pair, label)


def _texts(table: Table, column: int) -> list[str]:
    return [row.cells[column] for row in table.rows if isinstance(row.cells[column], str)]


def _is_prose(table: Table, column: int) -> bool:
    words = sum(len(text.split()) for text in _texts(table, column))
    return words >= _PROSE_WORDS * len(table.rows) > 0


def _has_words(table: Table, column: int) -> bool:
    return any(letter.isalpha() for text in _texts(table, column)[:100] for letter in text)


def _has_few_values(table: Table, column: int) -> bool:
    return len({str(row.cells[column]) for row in table.rows}) <= len(table.rows) / 2


def _unclear(table: Table, pairs: bool, prose: Sequence[int], text: int | None) -> InputError:
    needed = "a query and a passage" if pairs else "the text"
    said = f"It is not clear which columns of {subject(table.file)} hold {needed}."
    said += f" It has {listed(table.columns)}."
    likely = [table.columns[i] for i in (text, *prose) if i is not None]
    if len(likely) <= pairs:
        advice = "Give a table with the columns `text` and `text_pair`." if pairs else ""
        return InputError("missing_column", f"{said} {advice or 'Add one that is called `text`.'}")
    fix = {"columns": dict(zip(("text", "text_pair")[: 1 + pairs], likely, strict=False))}
    message = f"{said} Name them in the recipe, as in {recipe_fields(**fix)}."
    return InputError("missing_column", message, fix)
