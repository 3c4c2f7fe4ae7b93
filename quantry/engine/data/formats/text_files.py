"""The reader of plain text, CSV and TSV."""

from quantry.catalog import limits
from quantry.catalog.data_formats import TEXT
from quantry.engine.data.raw.columns import known_names
from quantry.engine.data.raw.tables import Row, Table, decoded, lines_of, parse_table, subject
from quantry.engine.data.raw.texts import prepare_tables, takes_text
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.files.archives import Member
from quantry.files.contents import UNKNOWN, identify, is_text
from quantry.files.datasets import is_notice
from quantry.files.wording import listed


def read_text_files(source: DataSource) -> Dataset:
    """The samples in each file's lines or rows."""
    files = [one for one in source.members if not is_notice(one.name) and is_text(one.head())]
    named = [one for one in files if one.name.lower().endswith(TEXT.extensions)]
    is_running = source.processing.text == "running"  # source code is text too
    if not is_running:
        files = named or [one for one in files if identify(one.head()) == UNKNOWN]
    total = sum(one.size for one in files)
    limits.enforce(total, limits.TEXT_BYTES, "The text has {} bytes", "A part of it is enough.")
    used = {one.name for one in files}
    if others := [m.name for m in source.members if m.name not in used and not is_notice(m.name)]:
        message = f"Files that are not samples were skipped: {listed(others)}."
        source.context.warn("files_skipped", message)
    return prepare_tables([_table(one, source) for one in files], source)


def _table(file: Member, source: DataSource) -> Table:
    text, required = decoded(file, source.context), source.required
    takes_lines = takes_text(source) or (len(required) == 1 and required[0].dtype.hasobject)
    if table := parse_table(text, file.name, known_names(source), takes_lines):
        return table
    if source.processing.text == "running":
        return Table(file.name, ["text"], [Row(subject(file.name), [text.strip()])])
    return lines_of(text, file.name)
