"""What can be said of JSON without parsing it, and the one rule added to parsing it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from quantry.catalog import limits
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.wording import quoted

SPACE = " \t\r\n\ufeff"  # joined files each bring their byte order mark

# A judgement, not tuned: enough to pass any white space at a file's ends.
_END_BYTES = 1 << 16
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
# What people type or paste into JSON: the text before the fault, the text from it on, and the fix.
_SLIPS = (
    (r",\Z", r"[\]}]", "JSON allows no comma after the last item: remove it."),
    ("", r",\s*[\]}]", "JSON allows no comma after the last item: remove it."),  # from Python 3.13
    ("", r"//|/\*|#", "JSON allows no comments: remove them."),
    ("", r"```", "Remove the lines of Markdown's code fence."),
    ("", "['\u201c\u201d]", 'JSON quotes text with straight double quotes, as in "name".'),
    ("", r"(True|False|None)\b", "JSON spells these `true`, `false` and `null`."),
)


def slip_at(text: str, position: int) -> str | None:
    """How to mend JSON that cannot be parsed at this position, if the slip is a usual one."""
    before, rest = text[:position].rstrip(SPACE)[-1:], text[position:].lstrip(SPACE)
    fixes = (fix for end, start, fix in _SLIPS if re.match(end, before) and re.match(start, rest))
    return next(fixes, None)


def check_json(member: Member) -> None:
    """Refuse a JSON dataset that is cut short, or that nests too deeply near its start."""
    start, end = json_ends(member.file)
    check_nesting(start, "The dataset")
    if end and not end.endswith(("]", "}")):
        raise InputError(
            "invalid_json",
            "The dataset is JSON that is cut short or has text after its last sample: it must "
            "end with `]` or `}`. Save it again with `json.dump`.",
        )


def json_ends(path: Path) -> tuple[str, str]:
    """How a file of any size starts and ends, without the white space there."""
    file = Member.of_file(path, path.name)
    with file.open() as stream:
        start = stream.read(_END_BYTES)
        # Behind the first bytes, which tell the byte order, and on a character's boundary.
        stream.seek(max(4, file.size - _END_BYTES) // 4 * 4)
        end = start[:4] + stream.read()
    encoding = json.detect_encoding(start)
    return (
        start.decode(encoding, errors="replace").lstrip(SPACE),
        end.decode(encoding, errors="replace").rstrip(SPACE),
    )


def check_nesting(text: str, subject: str) -> None:
    """Refuse JSON that nests too deeply. `text` starts with a value, and may stop anywhere."""
    steps = _STRING.sub("", text).encode(errors="replace").translate(_STEPS, _NOT_BRACKETS)
    depth = np.frombuffer(steps, np.int8).cumsum(dtype=np.int32).max(initial=0)
    limits.enforce(
        int(depth),
        limits.JSON_NESTING,
        f"{subject} nests lists and objects {{}} deep",
        "Check the code that wrote it.",
    )


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key, of which `json` keeps the last."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {quoted(key)} appears twice in one object")
        found[key] = value
    return found
