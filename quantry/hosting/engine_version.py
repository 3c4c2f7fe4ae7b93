"""Telling whether two installations would give the same results."""

import hashlib
from importlib.metadata import version
from pathlib import Path

_LIBRARIES = ("numba", "numpy", "onnx", "onnx-ir", "pillow", "scipy")


def engine_version() -> str:
    """Hash the code and its libraries' versions, since two checkouts of a release may differ."""
    digest = hashlib.sha256(" ".join(map(version, _LIBRARIES)).encode())
    # All of the package, so that no folder which affects a result can be left out.
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]
