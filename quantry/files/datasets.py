"""Which format a dataset has, and the refusals that need no model."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from quantry.catalog.data_formats import DATA_FORMATS, FILE_TYPES, ZIP, FileType
from quantry.errors import InputError
from quantry.files.archives import Member, reporting_damage, scan
from quantry.files.contents import ADVICE, ONNX, identify, identify_file, refuse_mistake
from quantry.files.json_text import slip_at
from quantry.files.wording import listed, quoted

# A judgement, not tuned: enough to find an archive's commonest type, and few enough for a request.
_MEMBERS_INSPECTED = 2000

_OF_ONE_FILE = {r.files.name: r for r in DATA_FORMATS.values() if r.files and not r.archived}
_OF_MEMBERS = {r.files.name: r for r in DATA_FORMATS.values() if r.files and r.archived}
_OF_NAMES = {r.name: re.compile(r.member_name) for r in DATA_FORMATS.values() if r.member_name}


@dataclass(frozen=True)
class DatasetInfo:
    """What can be said of a dataset without a model."""

    format: str
    """The name of its row in `DATA_FORMATS`."""


def inspect_dataset(path: Path) -> DatasetInfo:
    """Check a dataset in bounded time and memory. Its samples are checked when a job reads them."""
    content = ZIP.name if path.is_dir() else identify_file(path, "dataset")
    if content == ZIP.name:
        with reporting_damage("dataset"):
            return DatasetInfo(_archive_format(path))
    file = Member.of_file(path, "arr_0")
    if content in _OF_ONE_FILE:
        _check(file, FILE_TYPES[content])
        return DatasetInfo(_OF_ONE_FILE[content].name)
    if content == ONNX:
        raise _model_as_dataset()
    if content in _OF_MEMBERS:
        raise InputError(
            "not_a_dataset",
            f"The dataset is a single {content}. Send a zip or folder of many {content}s.",
        )
    known = [extension for row in DATA_FORMATS.values() for extension in row.extensions]
    head = file.head().decode(errors="replace")
    is_around_json = re.search(r"^\s*[\[{]", head, re.MULTILINE)
    fix = (is_around_json and slip_at(head, 0)) or ADVICE["dataset"]
    raise InputError(
        "not_a_dataset",
        f"The dataset starts with {head[:16]!r}, which none of the known formats does: "
        f"{', '.join(dict.fromkeys(known))}. {fix}",
    )


def _archive_format(path: Path) -> str:
    spread: list[Member] = []
    by_name = None
    # At random, and not every so many: images and their annotations often alternate.
    draw = random.Random(0)
    for count, member in enumerate(scan(path, "dataset"), 1):
        named = (name for name, pattern in _OF_NAMES.items() if pattern.fullmatch(member.name))
        by_name = by_name or next(named, None)
        if len(spread) < _MEMBERS_INSPECTED:
            spread.append(member)
        elif (place := draw.randrange(count)) < _MEMBERS_INSPECTED:
            spread[place] = member
    if not spread:
        raise InputError("no_samples", f"The dataset holds no samples. {ADVICE['dataset']}")
    if by_name:
        return by_name
    spread.sort(key=lambda member: member.name)
    contents = [identify(member.head()) for member in spread]
    # The commonest wins, so that `labels.npy` among photographs does not decide.
    commonest = max(_OF_MEMBERS, key=contents.count)
    if commonest not in contents:
        if ONNX in contents:
            raise _model_as_dataset()
        refuse_mistake(spread[0].head(), "dataset", f"{quoted(spread[0].name)} in the dataset")
        known = "; ".join(row.label for row in DATA_FORMATS.values() if row.archived)
        raise InputError(
            "no_samples",
            f"The dataset holds only {listed(member.name for member in spread)}, so it has none "
            f"of the known formats ({known}). {ADVICE['dataset']}",
        )
    for member, content in zip(spread, contents, strict=True):
        if content == commonest:
            _check(member, FILE_TYPES[content])
    return _OF_MEMBERS[commonest].name


def _check(member: Member, file_type: FileType) -> None:
    if file_type.check:
        resolve_name(file_type.check)(member)


def _model_as_dataset() -> InputError:
    return InputError(
        "not_a_dataset",
        "The dataset file holds an ONNX model. Send it as the model, and samples of its inputs "
        "as the dataset.",
    )
