"""Measuring how far the outputs of two float models lie apart, and how far they may."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quantry.engine.tensors.arrays import FILLER, Array

_TOLERANCE = 2e-3
"""The relative error allowed, 54 dB. It is a judgement, not tuned: it must be well above what
reordered float32 sums cause, and well below the error of 8-bit quantization."""
_COARSE_TOLERANCE = 5e-2
"""The same judgement for a model that rounds to 8 or 16 bits inside, where a change in the last
bit can move a value by a whole step."""
_NEGLIGIBLE = 1e-6
"""An absolute error that always passes: a few float32 roundings of values near 1."""
_ROUNDINGS = 16
"""An offset costs digits, so this many roundings of the output's own type always pass. It is a
judgement: the error of a sum of 256 terms grows to about that."""
_TIES = 0.05
"""The share of indices or labels that may change, as near ties do. A judgement, not tuned."""


@dataclass(frozen=True)
class Reference:
    """One output of the original model for one probe, and the error that passes for rounding."""

    arrays: list[Array]
    signal: float
    """The size of what varies in the output: a norm, or the number of its labels."""
    allowed: float

    def error(self, output: Any) -> float:
        """Measure another model's output against this one. Another form is infinitely far off."""
        found = list(_arrays(output))
        forms = ([(one.shape, one.dtype) for one in side] for side in (self.arrays, found))
        if next(forms) != next(forms):
            return np.inf
        return float(np.linalg.norm(list(map(_error, self.arrays, found))))


def references(outputs: Sequence[Any], coarse: bool) -> list[Reference]:
    """Describe what one output of the original model is for each probe."""
    parts = [list(_arrays(output)) for output in outputs]
    floats = [[one for one in arrays if one.dtype.kind == "f"] for arrays in parts]
    # A coarse model's steps are as wide as its offset is large, so there the offset counts.
    offset = 0.0 if coarse else _shared_offset([one for arrays in floats for one in arrays])
    tolerance, found = _COARSE_TOLERANCE if coarse else _TOLERANCE, []
    for arrays, numbers in zip(parts, floats, strict=True):
        if not numbers:
            count = sum(one.size for one in arrays)
            found.append(Reference(arrays, count**0.5, (_TIES * count) ** 0.5))
            continue
        whole = _norm(numbers, 0.0)
        signal = min(whole, _norm(numbers, offset)) or whole
        rounding = _ROUNDINGS * float(np.finfo(numbers[0].dtype).eps) * whole
        least = _NEGLIGIBLE * sum(one.size for one in numbers) ** 0.5
        found.append(Reference(arrays, signal, max(tolerance * signal, rounding) + least))
    return found


def _arrays(output: Any) -> Iterator[Array]:
    """Yield the tensors in an output, which may be a sequence or a map."""
    if isinstance(output, dict):
        keys = sorted(output)
        yield from (np.array(keys), np.array([output[key] for key in keys], np.float32))
    elif isinstance(output, list):
        for item in output:
            yield from _arrays(item)
    else:
        yield np.asarray(output)


def _is_ordinary(array: Array) -> Array:
    """Mark all but NaN, infinity and the lowest float, which would hide every other difference."""
    return np.asarray(np.abs(array) < min(FILLER, float(np.finfo(array.dtype).max)))


def _shared_offset(arrays: list[Array]) -> Array | float:
    """Find the mean of each column of the last axis, or of everything if no two rows differ."""
    filled = [np.where(_is_ordinary(one), one, 0).astype(np.float64) for one in arrays if one.size]
    if not filled:
        return 0.0
    if len({one.shape[-1:] for one in arrays}) == 1 and filled[0].ndim > 1:
        rows = np.concatenate([one.reshape(-1, one.shape[-1]) for one in filled])
        if (rows != rows[0]).any():
            return np.asarray(rows.mean(0))
    return float(sum(one.sum() for one in filled) / sum(one.size for one in filled))


def _norm(arrays: list[Array], offset: Array | float) -> float:
    centred = ((one.astype(np.float64) - offset)[_is_ordinary(one)] for one in arrays)
    return float(np.linalg.norm([np.linalg.norm(one) for one in centred]))


def _error(expected: Array, found: Array) -> float:
    """Take the norm of the difference, in which each changed label counts as 1."""
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(expected != found) ** 0.5)
    ordinary = _is_ordinary(expected)
    if not np.allclose(expected[~ordinary], found[~ordinary], _COARSE_TOLERANCE, equal_nan=True):
        return np.inf
    error = float(np.linalg.norm(expected[ordinary].astype(np.float64) - found[ordinary]))
    return np.inf if np.isnan(error) else error
