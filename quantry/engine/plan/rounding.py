"""Rounding with error feedback: each row's error is made up for by the rows rounded after it.

With the inputs' covariance factored as L Lᵀ, the output error is |Lᵀ (W - Ŵ)|². Taken from the
last row to the first, each row of that product depends on one new row of Ŵ, which is chosen to
bring it nearest to zero. So one Cholesky factor is enough, with no inverse.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.linalg import lapack

from quantry.engine.arrays import Array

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

    @property
    def pivots(self) -> Array:
        """The variance of each channel that those rounded after it cannot make up for."""
        return np.square(np.diagonal(self.factor))[np.argsort(self.order)]


def factorise(covariance: Array, damping: float) -> Feedback:
    variances = np.maximum(np.diagonal(covariance), 0)
    order = np.argsort(variances, kind="stable")
    # Channels that were silent in calibration may not be later, so they must not absorb freely.
    floor = 0.02 * np.median(variances) + 1e-6 * variances.mean() + 1e-30
    while True:
        ordered = covariance.take(order, 0).take(order, 1)
        ordered[np.diag_indices_from(ordered)] = (1 + damping) * variances[order] + floor
        upper, failed = lapack.spotrf(ordered.T, lower=False, overwrite_a=True, clean=False)
        if not failed:
            return Feedback(order, upper.T)
        damping, floor = 4 * damping, 4 * floor


def round_to_nearest(matrix: Array, lattice: Lattice) -> Array:
    codes = np.zeros(matrix.shape, np.int16)
    _round_nearest(matrix, codes, *_unpacked(lattice))
    return codes


def round_with_feedback(
    matrix: Array, lattice: Lattice, feedback: Feedback, rows: Array, codes: Array
) -> None:
    """Fill these `rows` of `codes`, which start as zeros. `feedback` is for those rows alone."""
    rows, factor = rows[feedback.order], feedback.factor
    errors = np.empty((len(rows), matrix.shape[1]), np.float32)
    # Bands and the panels within them turn nearly all of the work into matrix products.
    for end in range(len(rows), 0, -_BAND):
        start = max(end - _BAND, 0)
        pushed = factor[end:, start:end].T @ errors[end:]
        for last in range(end, start, -_PANEL):
            first = max(last - _PANEL, start)
            panel = slice(first, last)
            owed = pushed[first - start : last - start]
            owed += factor[last:end, panel].T @ errors[last:end]
            within = np.ascontiguousarray(factor[panel, panel])
            _round_panel(
                matrix, codes, rows[panel], within, owed, errors[panel], *_unpacked(lattice)
            )


def _unpacked(lattice: Lattice) -> tuple[Array, Array, Array, int, bool]:
    return lattice.steps, lattice.lows, lattice.highs, lattice.block, lattice.paired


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
