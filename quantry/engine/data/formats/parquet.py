"""The reader of Parquet files."""

import io

import pyarrow
import pyarrow.parquet

from quantry.catalog import limits
from quantry.catalog.data_formats import PARQUET
from quantry.engine.data.batches import check_sample_count
from quantry.engine.data.formats.arrays import holding
from quantry.engine.data.raw.tables import Row, Table, place, subject
from quantry.engine.data.raw.texts import prepare_tables
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import Dataset
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import brief

# A few rows at a time, because one long value that repeats takes little room in the file.
_BATCH_ROWS = 64
_FEWER = "A few thousand rows are enough."


def read_parquet(source: DataSource) -> Dataset:
    """The samples in each file's rows."""
    files = holding(PARQUET, source.members, source.context)
    total = sum(file.size for file in files)
    limits.enforce(total, limits.TEXT_BYTES, "The Parquet data has {} bytes", _FEWER)
    tables, unpacked = [], 0
    for file in files:
        table, unpacked = _table(file, unpacked)
        tables.append(table)
    return prepare_tables(tables, source)


def _table(file: Member, unpacked: int) -> tuple[Table, int]:
    excess = "The Parquet data unpacks to {} bytes"
    try:
        opened = pyarrow.parquet.ParquetFile(io.BytesIO(file.read()))
        about, rows = opened.metadata, list[Row]()
        check_sample_count(about.num_rows)
        wide = f"The table in {subject(file.name)} has {{}} columns"
        limits.enforce(about.num_columns, limits.TABLE_COLUMNS, wide, "Save it as arrays.")
        stated = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        limits.enforce(unpacked + stated, limits.TEXT_BYTES, excess, _FEWER)
        names = [name for name in opened.schema_arrow.names if not name.startswith("__index_level")]
        for batch in opened.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
            unpacked += batch.nbytes
            limits.enforce(unpacked, limits.TEXT_BYTES, excess, _FEWER)
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                rows.append(Row(place("row", len(rows) + 1, file.name), cells))
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(
            "damaged_file",
            f"The Parquet table in {subject(file.name)} is cut short or damaged "
            f"({brief(error)}). Save or download it again.",
        ) from error
    return Table(file.name, names, rows), unpacked
