"""Labels as people give them: the model's own class names, numbers, folders and a metadata.csv."""

import json
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quantry.engine.data.raw.columns import (
    FILE_NAMES,
    LABEL_NAMES,
    first_of,
    known_names,
    position_of,
)
from quantry.engine.data.raw.tables import (
    MISSING_CELLS,
    Row,
    Table,
    decoded,
    parse_table,
    plain_name,
)
from quantry.engine.data.source import DataSource
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import brief, listed, quoted

_METADATA = ("metadata.csv", "metadata.tsv", "metadata.jsonl")
_UNLABELLED = -1
_MOST_UNKNOWN = 0.1  # a judgement: with more such samples, the labels belong to another model


def as_text(label: Any) -> str | None:
    """A cell's label as text, or None if it is blank."""
    return None if label is None or label != label else str(label).strip() or None


def class_labels(given: Sequence[str | None], source: DataSource, sure: bool) -> Array | None:
    """A class number for each label, or None if they are no classes of the model.

    `sure` says that they were meant as labels, which the names of folders may not be.
    """
    distinct = {label for label in given if label is not None}
    if not distinct or source.processing.labels != "classes":
        return None
    names = source.processing.configs.model.id2label
    by_name = _classes_by_name(names)
    found: dict[str, float | None] = {one: by_name.get(plain_name(one)) for one in distinct}
    if None in found.values():
        if source.names_classes:
            return np.array([label or "" for label in given])
        numbers = {label: _number(label) for label in distinct}
        named = {label: index for label, index in found.items() if index is not None}
        # "None" may be a class. Where it is not, it says that the label is missing.
        blanks = {one: _UNLABELLED for one in distinct - set(named) if one.lower() in MISSING_CELLS}
        numbers |= blanks
        found = numbers if None not in numbers.values() else numbers | named
    if unknown := sorted(label for label, index in found.items() if index is None):
        first_names = (name.partition(",")[0] for name in names.values())
        classes = f"Its classes are {listed(first_names)}." if names else "It names no classes."
        said = (
            f"The labels {listed(unknown)} are not classes of the model, or fit several. {classes}"
        )
        said += " Give each label as one of its names, or as a class number from 0."
        if source.processing.needs_labels:
            raise InputError("unknown_labels", said)
        uses = Counter(given)
        if sum(uses[label] for label in unknown) > _MOST_UNKNOWN * len(given):
            if sure or len(unknown) < len(distinct):
                source.context.warn("labels_ignored", f"{said} All labels are ignored.")
            return None
        source.context.warn("labels_missing", f"{said} Their samples count as unlabelled.")
        found |= dict.fromkeys(unknown, _UNLABELLED)
    return np.array([_UNLABELLED if label is None else found[label] for label in given])


def _classes_by_name(names: Mapping[int, str]) -> dict[str, int]:
    """ImageNet lists synonyms, as in "tabby, tabby cat". One that two classes share names none."""
    whole = [(plain_name(name), index) for index, name in names.items()]
    firsts = [(plain_name(name.partition(",")[0]), index) for index, name in names.items()]
    parts = [(plain_name(one), i) for i, name in names.items() for one in set(name.split(","))]
    found: dict[str, int] = {}
    for pairs in (parts, firsts, whole):
        uses = Counter(name for name, _ in pairs)
        found |= {name: index for name, index in pairs if name and uses[name] == 1}
    return found


def _number(label: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(label.lower(), label.replace(",", ".")))
    except ValueError:
        return None


def is_metadata(member: Member) -> bool:
    """Whether the file is one that labels the files beside it."""
    return posixpath.basename(member.name).lower() in _METADATA


def file_labels(files: Sequence[Member], source: DataSource) -> tuple[list[str | None], bool]:
    """Each file's label, and whether a metadata file gave them rather than the folders' names."""
    listing: dict[str, str | None] = {}
    for member in filter(is_metadata, source.members):
        listing |= _listing(member, source)
    if not listing:
        folders = (posixpath.basename(posixpath.dirname(file.name)) or None for file in files)
        are_classes = source.processing.labels == "classes"
        return [folder if are_classes else None for folder in folders], False
    paths = [posixpath.normpath(file.name) for file in files]
    if unlisted := [path for path in paths if path not in listing]:
        source.context.warn(
            "labels_missing",
            f"The metadata file has no label for {listed(unlisted)}. Each `file_name` is a path "
            "from the metadata file's own folder.",
        )
    return [listing.get(path) for path in paths], True


def _listing(member: Member, source: DataSource) -> dict[str, str | None]:
    text = decoded(member, source.context)
    if member.name.lower().endswith(".jsonl"):
        table = _json_lines(text, member.name)
    else:
        table = parse_table(text, member.name, known_names(source), False) or Table("", [], [])
    named = source.processing.columns.label
    file = first_of(FILE_NAMES, table) if table.named else 0
    label = position_of(named, table) if named else first_of((*LABEL_NAMES, "text"), table)
    if label is None and len(table.columns) > 1 and not table.named:
        label = 1
    if file is None or label is None:
        source.context.warn(
            "labels_ignored",
            f"{quoted(member.name)} is ignored, because it lacks the column `file_name`, or both "
            f"`label` and `transcription`. It has {listed(table.columns)}.",
        )
        return {}
    home = posixpath.dirname(member.name)
    paths = (str(row.cells[file]).replace("\\", "/") for row in table.rows)
    full = (posixpath.normpath(posixpath.join(home, path)) for path in paths)
    return dict(zip(full, (as_text(row.cells[label]) for row in table.rows), strict=True))


def _json_lines(text: str, file: str) -> Table:
    try:
        objects = [dict(json.loads(line)) for line in text.split("\n") if line.strip()]
    except (ValueError, TypeError, RecursionError) as error:
        message = f"{quoted(file)} must have a JSON object on each line: {brief(error)}."
        raise InputError("invalid_json", message) from error
    columns = list(objects[0]) if objects else []
    return Table(file, columns, [Row("", [one.get(key) for key in columns]) for one in objects])
