"""Telling whether two installations would give the same results."""

import hashlib
from importlib.metadata import version
from pathlib import Path

_PACKAGES = ("catalog", "engine", "formats", "schemas")
_LIBRARIES = ("numba", "numpy", "onnx", "onnx-ir", "pillow", "scipy")


def engine_version() -> str:
    """A hash of the code, since two checkouts of one release may differ."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    for package in _PACKAGES:
        for source in sorted((Path(__file__).parent / package).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
