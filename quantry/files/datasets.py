"""Which format a dataset has, and the refusals that need no model."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from quantry.catalog.data_formats import DATA_FORMATS, FILE_TYPES, JSON, TAR, TEXT, ZIP, FileType
from quantry.errors import InputError
from quantry.files.archives import Member, reporting_damage, scan
from quantry.files.contents import (
    ADVICE,
    ONNX,
    SPREADSHEET_FIX,
    UNKNOWN,
    identify,
    identify_file,
    is_text,
    refuse_mistake,
)
from quantry.files.json_text import slip_at
from quantry.files.tars import check_tar
from quantry.files.wording import listed, quoted

# A judgement, not tuned: enough to find an archive's commonest type, and few enough for a request.
_MEMBERS_INSPECTED = 2000

_OF_ONE_FILE = {r.files.name: r for r in DATA_FORMATS.values() if r.files and r.alone}
_OF_MEMBERS = {r.files.name: r for r in DATA_FORMATS.values() if r.files and r.archived}
_BINARY = [name for name in _OF_MEMBERS if name not in (JSON.name, TEXT.name)]
_OF_NAMES = {r.name: re.compile(r.member_name) for r in DATA_FORMATS.values() if r.member_name}


@dataclass(frozen=True)
class DatasetInfo:
    """What can be said of a dataset without a model."""

    format: str
    """The name of its row in `DATA_FORMATS`, or `tar` for one that is still to be unpacked."""
    archived: bool = False


def inspect_dataset(path: Path) -> DatasetInfo:
    """Check a dataset in bounded time and memory. Its samples are checked when a job reads them."""
    content = ZIP.name if path.is_dir() else identify_file(path, "dataset")
    if content == ZIP.name:
        with reporting_damage("dataset"):
            return DatasetInfo(_archive_format(path), archived=True)
    if content == TAR.name:
        check_tar(path, "dataset")
        return DatasetInfo(TAR.name, archived=True)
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
    slip = re.search(r'^\s*(\[\s*)?\{\s*"', head, re.MULTILINE) and slip_at(head, 0)
    if is_text(file.head()) and not slip:
        return DatasetInfo(_OF_ONE_FILE[TEXT.name].name)
    fix = slip or ADVICE["dataset"]
    if not slip and is_text(file.head().replace(b"\0", b"")):
        fix = "It looks like text with NUL bytes in it: remove them."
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
    # The commonest wins, so that `labels.npy` among photographs does not decide. JSON and text
    # count only where there is nothing else, as they are often annotations.
    commonest = max(_BINARY, key=contents.count)
    if commonest not in contents:
        if ONNX in contents:
            raise _model_as_dataset()
        if any(member.name == "xl/workbook.xml" for member in spread):
            raise InputError("unsupported_format", f"The dataset is a workbook. {SPREADSHEET_FIX}")
        if textual := _textual_format(spread, contents):
            return textual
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


def _textual_format(members: list[Member], contents: list[str]) -> str | None:
    """Files that are named as samples count before others, such as a folder's `info.json`."""
    names = [member.name.lower() for member in members if not is_notice(member.name)]
    if any(name.endswith(".jsonl") for name in names):
        return _OF_MEMBERS[JSON.name].name
    if any(name.endswith(TEXT.extensions) for name in names):
        return _OF_MEMBERS[TEXT.name].name
    plain = [
        member for member, content in zip(members, contents, strict=True) if content == UNKNOWN
    ]
    texts = [member for member in plain if is_text(member.head()) and not is_notice(member.name)]
    if len(texts) > contents.count(JSON.name):
        refuse_mistake(texts[0].head(), "dataset", f"{quoted(texts[0].name)} in the dataset")
        return _OF_MEMBERS[TEXT.name].name
    return _OF_MEMBERS[JSON.name].name if JSON.name in contents else None


def is_notice(name: str) -> bool:
    """Whether a file is one that describes a dataset, and holds none of its samples."""
    return bool(re.search(r"(^|/)(\.|readme|licen[sc]e|notice|citation)[^/]*$", name, re.I))


def _check(member: Member, file_type: FileType) -> None:
    if file_type.check:
        resolve_name(file_type.check)(member)


def _model_as_dataset() -> InputError:
    return InputError(
        "not_a_dataset",
        "The dataset file holds an ONNX model. Send it as the model, and samples of its inputs "
        "as the dataset.",
    )
