"""Rounding with error feedback: each row's error is made up for by the rows rounded after it.

With the inputs' covariance factored as L Lᵀ, the output error is |Lᵀ (W - Ŵ)|². Taken from the
last row to the first, each row of that product depends on one new row of Ŵ, which is chosen to
bring it nearest to zero. So one Cholesky factor is enough, with no inverse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numba import njit
from scipy.linalg import lapack

from quantry.engine.compute.algebra import Algebra
from quantry.engine.tensors.arrays import Array

PAIR_LIMIT = 128
"""255 times this is the most that two products can add up to in an int16."""
_PANEL = 32
_BAND = 256


@dataclass(frozen=True)
class Lattice:
    """The values that a matrix's entries may take: step * code, for codes from low to high."""

    steps: Array
    lows: Array
    highs: Array
    """These three have a row for each block of the matrix's rows."""
    block: int
    paired: bool = False
    """Each even row's codes and the next one's must add up to within PAIR_LIMIT."""

    def columns(self, which: slice) -> "Lattice":
        parts = (np.ascontiguousarray(x[:, which]) for x in (self.steps, self.lows, self.highs))
        steps, lows, highs = parts
        return Lattice(steps, lows, highs, self.block, self.paired)


@dataclass(frozen=True)
class Feedback:
    """A factored covariance, with the channels that vary most last, to be rounded first."""

    order: Array
    factor: Array
    algebra: Algebra

    @property
    def pivots(self) -> Array:
        """The variance of each channel that those rounded after it cannot make up for."""
        return np.square(self.algebra.fetch(self.factor.diagonal()))[np.argsort(self.order)]


def factorise(covariance: Array, damping: float, algebra: Algebra) -> Feedback:
    variances = np.maximum(np.diagonal(covariance), 0)
    order = np.argsort(variances, kind="stable")
    # Channels that were silent in calibration may not be later, so they must not absorb freely.
    floor = 0.02 * np.median(variances) + 1e-6 * variances.mean() + 1e-30
    while True:
        ordered = covariance.take(order, 0).take(order, 1)
        np.fill_diagonal(ordered, (1 + damping) * variances[order] + floor)
        if (factor := _cholesky(ordered, algebra)) is not None:
            return Feedback(order, factor, algebra)
        damping, floor = 4 * damping, 4 * floor


def _cholesky(matrix: Array, algebra: Algebra) -> Array | None:
    """Its lower triangle is the factor. None if rounding has left the matrix indefinite."""
    if algebra.in_main_memory:  # numpy's own would work in float64
        upper, failed = lapack.spotrf(matrix.T, lower=False, overwrite_a=True, clean=False)
        return None if failed else upper.T
    try:
        factor: Array = algebra.xp.linalg.cholesky(algebra.xp.asarray(matrix))
    except np.linalg.LinAlgError:
        return None
    return factor if algebra.xp.isfinite(factor).all() else None  # CuPy gives NaN, not an error


def round_to_nearest(matrix: Array, lattice: Lattice) -> Array:
    codes = np.zeros(matrix.shape, np.int16)
    _round_nearest(
        matrix, codes, lattice.steps, lattice.lows, lattice.highs, lattice.block, lattice.paired
    )
    return codes


def round_with_feedback(
    matrix: Array, lattice: Lattice, feedback: Feedback, rows: Array, codes: Array
) -> None:
    """Fill these `rows` of `codes`, which start as zeros. `feedback` is for those rows alone."""
    algebra, factor, rows = feedback.algebra, feedback.factor, rows[feedback.order]
    xp = algebra.xp
    round_panel: Callable[..., None] = _round_panel
    if not algebra.in_main_memory:
        round_panel = partial(_round_panel_by_rows, xp)
    weights, rounded = xp.asarray(matrix), xp.asarray(codes)
    bounds = [xp.asarray(array) for array in (lattice.steps, lattice.lows, lattice.highs)]
    errors = xp.empty((len(rows), matrix.shape[1]), np.float32)
    # Bands and the panels within them turn nearly all of the work into matrix products.
    for end in range(len(rows), 0, -_BAND):
        start = max(end - _BAND, 0)
        pushed = factor[end:, start:end].T @ errors[end:]
        for last in range(end, start, -_PANEL):
            first = max(last - _PANEL, start)
            panel = slice(first, last)
            owed = pushed[first - start : last - start]
            owed += factor[last:end, panel].T @ errors[last:end]
            own = rows[panel], xp.ascontiguousarray(factor[panel, panel]), owed, errors[panel]
            round_panel(weights, rounded, *own, *bounds, lattice.block, lattice.paired)
    if rounded is not codes:
        codes[...] = algebra.fetch(rounded)


def _round_panel_by_rows(
    xp: Any,
    matrix: Array,
    codes: Array,
    rows: Array,
    factor: Array,
    owed: Array,
    errors: Array,
    steps: Array,
    lows: Array,
    highs: Array,
    block: int,
    paired: bool,
) -> None:
    """What `_round_panel` does, in operations on whole rows, which a GPU has."""
    for index in reversed(range(len(rows))):
        row, done = int(rows[index]), slice(index + 1, len(rows))
        at = row // block
        wanted = (
            matrix[row] + (owed[index] + factor[done, index] @ errors[done]) / factor[index, index]
        )
        code = xp.clip(xp.rint(wanted / steps[at]), lows[at], highs[at])
        if paired and (row ^ 1) < len(codes):
            code = xp.clip(code + codes[row ^ 1], -PAIR_LIMIT, PAIR_LIMIT) - codes[row ^ 1]
        codes[row] = code.astype(np.int16)
        errors[index] = matrix[row] - code * steps[at]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _round_row(
    wanted: Array, codes: Array, row: int, steps: Array, lows: Array, highs: Array, paired: bool
) -> None:
    own = codes[row]
    for column in range(wanted.size):
        code = np.rint(wanted[column] / steps[column])
        own[column] = np.int16(min(max(code, lows[column]), highs[column]))
    if paired and (row ^ 1) < len(codes):
        other = codes[row ^ 1]
        for column in range(wanted.size):
            total = min(max(own[column] + other[column], -PAIR_LIMIT), PAIR_LIMIT)
            own[column] = total - other[column]


@njit(cache=True, nogil=True)
def _round_nearest(
    matrix: Array, codes: Array, steps: Array, lows: Array, highs: Array, block: int, paired: bool
) -> None:
    for row in range(len(matrix)):
        at = row // block
        _round_row(matrix[row], codes, row, steps[at], lows[at], highs[at], paired)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _round_panel(
    matrix: Array,
    codes: Array,
    rows: Array,
    factor: Array,
    owed: Array,
    errors: Array,
    steps: Array,
    lows: Array,
    highs: Array,
    block: int,
    paired: bool,
) -> None:
    columns = matrix.shape[1]
    for index in range(len(rows) - 1, -1, -1):
        row, wanted = rows[index], owed[index]
        for done in range(index + 1, len(rows)):
            share, error = factor[done, index], errors[done]
            for column in range(columns):
                wanted[column] += share * error[column]
        weights, inverse = matrix[row], np.float32(1) / factor[index, index]
        for column in range(columns):
            wanted[column] = weights[column] + wanted[column] * inverse
        at = row // block
        _round_row(wanted, codes, row, steps[at], lows[at], highs[at], paired)
        step, own, error = steps[at], codes[row], errors[index]
        for column in range(columns):
            error[column] = weights[column] - np.float32(own[column]) * step[column]
