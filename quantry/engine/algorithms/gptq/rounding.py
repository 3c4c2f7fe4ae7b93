"""The core of GPTQ: each row's error is made up for by the rows rounded after it.

With the Hessian factored as L Lᵀ, the output error is |Lᵀ (W - Ŵ)|². Taken from the
last row to the first, each row of that product depends on one new row of Ŵ, which is chosen to
bring it nearest to zero. So one Cholesky factor is enough, with no inverse.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack

from quantry.engine.algorithms.gptq.gpu_rounding import round_panel_on_gpu
from quantry.engine.compute.algebra import Algebra
from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import Array

PAIR_LIMIT = 128
"""255 times this is the most that two products can add up to in an int16."""
# Rows rounded in compiled loops, and rows between large matrix products. They affect only speed.
_PANEL = 32
_BAND = 256


@dataclass(frozen=True)
class WeightParams:
    """A matrix's quantization parameters. An entry is scale * q, for q from low to high."""

    scales: Array
    lows: Array
    highs: Array
    """These three have a row for each block of the matrix's rows."""
    block: int
    paired: bool = False
    """Each even row's integers and the next one's must add up to within PAIR_LIMIT."""

    def columns(self, which: slice) -> "WeightParams":
        """The same for some of the matrix's columns."""
        parts = (np.ascontiguousarray(x[:, which]) for x in (self.scales, self.lows, self.highs))
        scales, lows, highs = parts
        return WeightParams(scales, lows, highs, self.block, self.paired)


@dataclass(frozen=True)
class FactoredHessian:
    """The Cholesky factor of a Hessian. The channels that vary most are last, and round first."""

    order: Array
    factor: Array
    algebra: Algebra

    @property
    def pivots(self) -> Array:
        """The variance of each channel that those rounded after it cannot make up for."""
        return np.square(self.algebra.fetch(self.factor.diagonal()))[np.argsort(self.order)]


def factorise(hessian: Array, damping: float, algebra: Algebra) -> FactoredHessian:
    """Damp and factor a Hessian, damping it further for as long as it is not definite."""
    variances = np.maximum(np.diagonal(hessian), 0)
    order = np.argsort(variances, kind="stable")
    # Channels that were silent in calibration may not be later, so they must not absorb freely.
    floor = 0.02 * np.median(variances) + 1e-6 * variances.mean() + 1e-30
    while True:
        ordered = hessian.take(order, 0).take(order, 1)
        np.fill_diagonal(ordered, (1 + damping) * variances[order] + floor)
        if (factor := _cholesky(ordered, algebra)) is not None:
            return FactoredHessian(order, factor, algebra)
        damping, floor = 4 * damping, 4 * floor


def _cholesky(matrix: Array, algebra: Algebra) -> Array | None:
    """Its lower triangle is the factor. None if rounding has left the matrix indefinite."""
    if algebra.in_main_memory:  # numpy's own would work in float64
        upper, failed = lapack.spotrf(matrix.T, lower=False, overwrite_a=True, clean=False)
        return None if failed else upper.T
    try:
        with algebra.raising():
            factor: Array = algebra.xp.linalg.cholesky(algebra.xp.asarray(matrix))
    except np.linalg.LinAlgError:
        return None
    return factor if algebra.xp.isfinite(factor).all() else None


def round_to_nearest(matrix: Array, params: WeightParams) -> Array:
    """Round each weight by itself, apart from the limit on the sums of pairs."""
    quantized = np.zeros(matrix.shape, np.int16)
    _round_nearest(
        matrix, quantized, params.scales, params.lows, params.highs, params.block, params.paired
    )
    return quantized


def round_with_gptq(
    matrix: Array, params: WeightParams, factored: FactoredHessian, rows: Array, quantized: Array
) -> None:
    """Fill these `rows` of `quantized`, which start as zeros. `factored` covers just them."""
    algebra, factor, rows = factored.algebra, factored.factor, rows[factored.order]
    xp = algebra.xp
    round_panel: Callable[..., None] = _round_panel
    if not algebra.in_main_memory:
        round_panel = partial(round_panel_on_gpu, algebra, PAIR_LIMIT)
    weights, rounded = xp.asarray(matrix), xp.asarray(quantized)
    bounds = [xp.asarray(array) for array in (params.scales, params.lows, params.highs)]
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
            round_panel(weights, rounded, *own, *bounds, params.block, params.paired)
    if rounded is not quantized:
        quantized[...] = algebra.fetch(rounded)


@compiled(nogil=True, fastmath=True, error_model="numpy")
def _round_row(
    wanted: Array,
    quantized: Array,
    row: int,
    scales: Array,
    lows: Array,
    highs: Array,
    paired: bool,
) -> None:
    own = quantized[row]
    for column in range(wanted.size):
        level = np.rint(wanted[column] / scales[column])
        own[column] = np.int16(min(max(level, lows[column]), highs[column]))
    if paired and (row ^ 1) < len(quantized):
        other = quantized[row ^ 1]
        for column in range(wanted.size):
            total = min(max(own[column] + other[column], -PAIR_LIMIT), PAIR_LIMIT)
            own[column] = total - other[column]


@compiled(nogil=True)
def _round_nearest(
    matrix: Array,
    quantized: Array,
    scales: Array,
    lows: Array,
    highs: Array,
    block: int,
    paired: bool,
) -> None:
    for row in range(len(matrix)):
        at = row // block
        _round_row(matrix[row], quantized, row, scales[at], lows[at], highs[at], paired)


@compiled(nogil=True, fastmath=True, error_model="numpy")
def _round_panel(
    matrix: Array,
    quantized: Array,
    rows: Array,
    factor: Array,
    owed: Array,
    errors: Array,
    scales: Array,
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
        _round_row(wanted, quantized, row, scales[at], lows[at], highs[at], paired)
        step, own, error = scales[at], quantized[row], errors[index]
        for column in range(columns):
            error[column] = weights[column] - np.float32(own[column]) * step[column]
