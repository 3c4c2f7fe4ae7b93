"""Which kind of dataset a file or folder is, and the refusals that need no model."""

import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from quantry.errors import InputError
from quantry.files.archives import Member, reporting_damage, scan
from quantry.files.contents import (
    ADVICE,
    Content,
    identify,
    identify_file,
    refuse_mistake,
)
from quantry.files.json_text import check_nesting, json_ends
from quantry.files.npy import read_header
from quantry.files.wording import listed, quoted

ArchiveFormat = Literal["npz", "npz-files", "onnx-test-data", "images"]
Format = Literal["npy", "json", ArchiveFormat]

TEST_DATA_INPUT = re.compile(r"(?P<sample>(.*/)?test_data_set_\d+)/input_(?P<index>\d{1,6})\.pb")

_ARCHIVE_FORMATS: dict[Content, ArchiveFormat] = {
    "image": "images",
    "npy": "npz",
    "zip": "npz-files",
}
_MEMBERS_INSPECTED = 2000


@dataclass(frozen=True)
class DatasetInfo:
    format: Format
    """`npz` is any zip or folder of .npy files, and `json` includes JSON Lines."""


def inspect_dataset(path: Path) -> DatasetInfo:
    """Check a dataset in bounded time and memory. Its samples are checked when a job reads them."""
    content = "zip" if path.is_dir() else identify_file(path, "dataset")
    if content == "zip":
        with reporting_damage("dataset"):
            return DatasetInfo(_archive_format(path))
    if content == "npy":
        _check_array(Member.of_file(path, "arr_0"))
        return DatasetInfo("npy")
    if content == "json":
        _check_json(path)
        return DatasetInfo("json")
    if content == "onnx":
        raise _model_as_dataset()
    if content == "image":
        raise InputError(
            "not_a_dataset", "The dataset is a single image. Send a zip or folder of many images."
        )
    start = Member.of_file(path, path.name).head(16).decode(errors="replace")
    raise InputError(
        "not_a_dataset",
        f"The dataset starts with {start!r}, so it is not .npz, .npy, a zip, JSON (which starts "
        f"with `[`) or JSON Lines (whose lines start with `{{`). {ADVICE['dataset']}",
    )


def _archive_format(path: Path) -> ArchiveFormat:
    spread: list[Member] = []
    is_test_data = False
    # At random, and not every so many: images and their annotations often alternate.
    draw = random.Random(0)
    for count, member in enumerate(scan(path, "dataset"), 1):
        is_test_data |= bool(TEST_DATA_INPUT.fullmatch(member.name))
        if len(spread) < _MEMBERS_INSPECTED:
            spread.append(member)
        elif (place := draw.randrange(count)) < _MEMBERS_INSPECTED:
            spread[place] = member
    if not spread:
        raise InputError("no_samples", f"The dataset holds no samples. {ADVICE['dataset']}")
    if is_test_data:
        return "onnx-test-data"
    spread.sort(key=lambda member: member.name)
    contents = [identify(member.head()) for member in spread]
    # The commonest wins, so that `labels.npy` among photographs does not decide.
    commonest = max(_ARCHIVE_FORMATS, key=contents.count)
    if commonest not in contents:
        if "onnx" in contents:
            raise _model_as_dataset()
        refuse_mistake(spread[0].head(), "dataset", f"{quoted(spread[0].name)} in the dataset")
        raise InputError(
            "no_samples",
            "The dataset holds no .npy, .npz, JPEG or PNG files and no `test_data_set_N` folders, "
            f"only {listed(member.name for member in spread)}. {ADVICE['dataset']}",
        )
    for member, content in zip(spread, contents, strict=True):
        if content == commonest == "npy":
            _check_array(member)
    return _ARCHIVE_FORMATS[commonest]


def _check_array(member: Member) -> None:
    with member.open() as stream:
        read_header(stream, member.size, member.name.removesuffix(".npy"))


def _check_json(path: Path) -> None:
    start, end = json_ends(path)
    check_nesting(start, "The dataset")
    if end and not end.endswith(("]", "}")):
        raise InputError(
            "invalid_json",
            "The dataset is JSON that is cut short or has text after its last sample: it must "
            "end with `]` or `}`. Save it again with `json.dump`.",
        )


def _model_as_dataset() -> InputError:
    return InputError(
        "not_a_dataset",
        "The dataset file holds an ONNX model. Send it as the model, and samples of its inputs "
        "as the dataset.",
    )
