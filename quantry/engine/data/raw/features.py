"""A table's cells as a model's inputs: one matrix, or an input for each column."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from quantry.engine.data.batches import no_samples
from quantry.engine.data.raw.columns import LABEL_NAMES, first_of, position_of
from quantry.engine.data.raw.labels import as_text, class_labels
from quantry.engine.data.raw.tables import MISSING_CELLS, Table, subject
from quantry.engine.data.signature import Input
from quantry.engine.data.source import DataSource
from quantry.engine.data.stored import LABELS, Dataset
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.wording import listed, quoted, recipe_fields

_INDEX_NAMES = ("", "unnamed_0", "index", "id")
_WORDS = {"true": 1, "false": 0} | dict.fromkeys(MISSING_CELLS, np.nan)
_SPACES_AND_MINUS = str.maketrans({"\u2212": "-", "\xa0": None, "\u202f": None})
_GROUPED = r"[-+]?[1-9]\d{0,2}(%s\d{3})+"
_COMMA_GROUPS = re.compile(_GROUPED % "," + r"(\.\d*)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_DECIMAL_COMMA = re.compile(r"(" + _GROUPED % r"\." + r"|[-+]?\d*)(,\d+)?([eE][-+]?\d+)?")


def prepare_features(tables: Sequence[Table], source: DataSource) -> Dataset:
    """Stack the rows of all the tables as the model's inputs."""
    parts: dict[str, list[Array]] = {each.name: [] for each in source.required}
    labels: list[str | None] = []
    for table in (table for table in tables if table.rows):
        columns, label = _assign(table, source)
        decimal_comma = _has_decimal_commas(table, [i for own in columns.values() for i in own])
        for each in source.required:
            parts[each.name].append(_values(table, columns[each.name], each, decimal_comma))
        labels += [None if label is None else as_text(row.cells[label]) for row in table.rows]
    if not labels:
        raise no_samples()
    arrays = {name: source.spool.add(np.concatenate(own)) for name, own in parts.items()}
    if (classes := class_labels(labels, source, sure=True)) is not None:
        arrays.setdefault(LABELS, source.spool.add(classes))
    return Dataset.of_stacks(arrays, typed=False)


def _width(each: Input) -> int | None:
    """How many columns the input takes, or None if the model leaves that open."""
    dims = (each.dims or (None, None))[1:]
    return math.prod(map(int, map(str, dims))) if all(isinstance(d, int) for d in dims) else None


def _assign(table: Table, source: DataSource) -> tuple[dict[str, list[int]], int | None]:
    """The columns of each input, and that of the labels."""
    inputs, named = source.required, source.processing.columns
    label = position_of(named.label, table) if named.label else None
    by_name = {each.name: first_of([each.name], table) for each in inputs if _width(each) in (1,)}
    if not named.features and len(by_name) == len(inputs) and None not in by_name.values():
        label = first_of(LABEL_NAMES, table, list(by_name.values())) if label is None else label
        return {name: [index or 0] for name, index in by_name.items()}, label

    widths = [_width(each) for each in inputs]
    wanted = None if None in widths else sum(filter(None, widths))
    free = [position_of(name, table) for name in named.features or ()]
    if free:
        label = first_of(LABEL_NAMES, table, free) if label is None else label
    else:
        free = [index for index in range(len(table.columns)) if index != label]
        if label is None and len(free) > (wanted or 1):
            label = first_of(LABEL_NAMES, table)
        free = [index for index in free if index != label]
        if len(free) > (wanted or 1) and (index := first_of(_INDEX_NAMES, table)) in free:
            free.remove(index)
    partly_named = not named.features and any(index is not None for index in by_name.values())
    if (len(inputs) > 1 and (wanted is None or partly_named)) or len(free) != (wanted or len(free)):
        raise _misfit(table, inputs, free, wanted)
    if len(inputs) > 1 and table.named and not named.features:
        message = "The columns are not named as the model's inputs, so they are taken in order."
        source.context.warn("columns_assumed", message)
    ends = np.cumsum([width or len(free) for width in widths]).tolist()
    spans = zip(inputs, [0, *ends], ends, strict=False)
    return {each.name: free[start:end] for each, start, end in spans}, label


def _misfit(table: Table, inputs: list[Input], free: list[int], wanted: int | None) -> InputError:
    names = [table.columns[index] for index in free]
    takes = f"{wanted} values a sample, in " if wanted else ""
    said = (
        f"The model takes {takes}{listed(each.name for each in inputs)}, but "
        f"{subject(table.file)} has the {len(names)} columns {listed(names)}."
    )
    if wanted and wanted < len(names):
        fix = {"columns": {"features": names[:wanted]}}
        message = f"{said} Name the right ones in the recipe, as {recipe_fields(**fix)}."
        return InputError("missing_column", message, fix)
    return InputError("missing_column", f"{said} Give a column for each input, under its name.")


def _has_decimal_commas(table: Table, columns: Sequence[int]) -> bool:
    """Whether a comma stands for the decimal point. Where no cell shows that, none may have one."""
    cells = ((row, row.cells[index]) for row in table.rows for index in columns)
    doubtful = None
    for row, cell in cells:
        if isinstance(cell, str) and "," in cell:
            if _EITHER_WAY.fullmatch(cell):
                doubtful = doubtful or (row, cell)
            elif _COMMA_GROUPS.fullmatch(cell):
                return False
            elif _DECIMAL_COMMA.fullmatch(cell):
                return True
    if doubtful:
        raise InputError(
            "ambiguous_number",
            f"The comma of {quoted(doubtful[1])}, at {doubtful[0].where}, may mark decimals or "
            "thousands. Save the table with decimal points, and with no separator of thousands.",
        )
    return False


def _values(table: Table, columns: Sequence[int], each: Input, decimal_comma: bool) -> Array:
    rows: list[list[Any]] = []
    for row in table.rows:
        cells = [row.cells[index] for index in columns]
        if each.dtype.hasobject:
            rows.append(["" if cell is None else str(cell) for cell in cells])
            continue
        rows.append([_number(cell, decimal_comma) for cell in cells])
        if None in rows[-1]:
            at = rows[-1].index(None)
            raise InputError(
                "type_mismatch",
                f"The column {quoted(table.columns[columns[at]])} has {quoted(str(cells[at]))} at "
                f"{row.where}, and the model takes a number there. Leave a missing one blank.",
            )
    values = np.array(rows, str if each.dtype.hasobject else None)
    if values.dtype.hasobject:  # an integer beyond 64 bits
        values = values.astype(float)
    shape = (each.dims or (None, None))[1:]
    return values.reshape(len(rows), *map(int, map(str, shape))) if _width(each) else values


def _number(cell: Any, decimal_comma: bool) -> float | None:
    if not isinstance(cell, str):
        try:
            return np.nan if cell is None else cell if isinstance(cell, int) else float(cell)
        except TypeError:
            return None
    text = cell.translate(_SPACES_AND_MINUS).strip().lower()
    if text in _WORDS:
        return _WORDS[text]
    if decimal_comma and ("," in text or "." in text):
        if not _DECIMAL_COMMA.fullmatch(text):
            return None
        text = text.replace(".", "").replace(",", ".")
    elif _COMMA_GROUPS.fullmatch(text):
        text = text.replace(",", "")
    try:
        return int(text) if text.lstrip("+-").isdecimal() and len(text) < 20 else float(text)
    except ValueError:
        return None
