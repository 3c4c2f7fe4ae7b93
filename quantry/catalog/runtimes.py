"""The releases of ONNX Runtime that a result can be kept to, and what each one added.

The tests in `tests/runtimes` hold these tables to the real wheels.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Release:
    """The newest standards that one release loads."""

    opset: int
    ir_version: int
    ml_opset: int


RELEASES: Mapping[str, Release] = {
    "1.16": Release(19, 9, 3),
    "1.17": Release(20, 9, 4),
    "1.18": Release(21, 10, 5),
    "1.19": Release(21, 10, 5),
    "1.20": Release(21, 10, 5),
    "1.21": Release(22, 10, 5),
    "1.22": Release(22, 10, 5),
    "1.23": Release(23, 11, 5),
    "1.24": Release(25, 13, 5),
    "1.25": Release(26, 13, 5),
    "1.26": Release(26, 13, 5),
    "1.27": Release(26, 13, 5),
    "1.28": Release(26, 13, 5),
    "1.29": Release(26, 13, 5),
    "1.30": Release(26, 13, 5),
    "1.31": Release(26, 13, 5),
    "1.32": Release(28, 14, 5),
}
OLDEST, *_, NEWEST = RELEASES

ADDITIONS_FILE = Path(__file__).with_name("runtime_additions.json")
"""Kernels, types, attributes and inputs that came later than their opset, by release."""

BLOCK_BITS: Mapping[int, str] = {4: "1.18", 8: "1.23", 2: "1.24"}
"""From which release on MatMulNBits runs weights of so many bits well. The release before
that for 4 or 8 bits loads them too, but makes floats of all the weights in every run."""


def number(version: str) -> tuple[int, ...]:
    """A version's major and minor numbers, by which versions are sorted."""
    return tuple(map(int, version.split(".")[:2]))


def release_for(version: str) -> str:
    """The latest release of the table that is no newer than a version such as `1.18.1`."""
    return max((one for one in RELEASES if number(one) <= number(version)), key=number)


def oldest_with(opset: int = 0, ir_version: int = 0, ml_opset: int = 0) -> str:
    """The oldest release that loads these standards, or else the newest that is known."""
    fitting = (
        version
        for version, row in RELEASES.items()
        if row.opset >= opset and row.ir_version >= ir_version and row.ml_opset >= ml_opset
    )
    return next(fitting, NEWEST)


@cache
def additions() -> Mapping[str, str]:
    """The release that added each feature, such as `com.microsoft.MatMulNBits-1 input 5`."""
    by_release = json.loads(ADDITIONS_FILE.read_bytes())
    return {feature: version for version, features in by_release.items() for feature in features}
