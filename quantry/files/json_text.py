"""What can be said of JSON without parsing it, and the one rule added to parsing it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from quantry.catalog import limits
from quantry.files.archives import Member
from quantry.files.wording import quoted

SPACE = " \t\r\n\ufeff"  # joined files each bring their byte order mark

_END_BYTES = 1 << 16
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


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
    """`text` starts with a value, and may stop anywhere."""
    steps = _STRING.sub("", text).encode(errors="replace").translate(_STEPS, _NOT_BRACKETS)
    depth = np.frombuffer(steps, np.int8).cumsum(dtype=np.int32).max(initial=0)
    limits.enforce(
        int(depth),
        limits.JSON_NESTING,
        f"{subject} nests lists and objects {{}} deep",
        "Check the code that wrote it.",
    )


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """For a decoder's `object_pairs_hook`: left to itself, it keeps the last value in silence."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {quoted(key)} appears twice in one object")
        found[key] = value
    return found
