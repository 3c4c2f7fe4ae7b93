"""The quantization parameters of a weight matrix, for each output channel or for each block."""

from typing import Literal

import numpy as np

from quantry.engine.algorithms.activation_params import SMALLEST_SCALE
from quantry.engine.algorithms.gptq.rounding import PAIR_LIMIT, WeightParams
from quantry.engine.compute.compiled import compiled
from quantry.engine.tensors.arrays import Array

Headroom = Literal["none", "pairs", "half"]
"""How int8 weights stay clear of saturation: not at all; by the sums of neighbouring rows; or
within ±64, where it is unsure which rows a kernel pairs."""

# About where a column's largest weight lands once its pairs are kept from saturating: a test shows
# over 1.3 times the 64 that 7 bits would leave.
_PAIR_SAFE_LEVELS = 100
# How much of a block's range is tried, from each end. Fewer levels gain more from clipping.
# These are judgements; a test shows that they beat a block's own extremes.
_SHARES = {
    8: (1.0,),
    6: (1.02, 1.0, 0.97),
    5: (1.03, 1.0, 0.96, 0.92),
    4: (1.04, 1.0, 0.95, 0.9, 0.85, 0.78),
    3: (1.0, 0.92, 0.84, 0.76, 0.68, 0.58),
    2: (1.0, 0.85, 0.7, 0.58, 0.46, 0.35),
}


def usable_levels(largest: int = 127) -> int:
    """About how many of the integers up to `largest` are left to pair-safe weights."""
    return min(largest, _PAIR_SAFE_LEVELS)


def channel_params(
    matrix: Array,
    headroom: Headroom = "none",
    *,
    bits: int = 8,
    per_channel: bool = True,
    power_of_two: bool = False,
    smallest: Array | None = None,
) -> WeightParams:
    """Symmetric parameters for each output channel. `smallest` is a floor under the scales."""
    limit = 2 ** (bits - 1) - 1
    if headroom == "half":
        limit = min(limit, PAIR_LIMIT // 2)
    scales: Array = _peaks(matrix) / limit
    if headroom == "pairs" and len(matrix) > 1:
        scales = np.maximum(scales, _peaks(matrix[:-1:2] + matrix[1::2]) / PAIR_LIMIT)
    scales = np.maximum(scales, SMALLEST_SCALE if smallest is None else smallest)
    if not per_channel:
        scales = np.full_like(scales, scales.max())
    if power_of_two:
        scales = np.exp2(np.ceil(np.log2(scales)))
    scales = scales.astype(np.float32)[None]
    highs = np.full_like(scales, limit)
    return WeightParams(scales, -highs, highs, len(matrix), paired=headroom == "pairs")


def _peaks(matrix: Array) -> Array:
    return np.asarray(np.maximum(matrix.max(0), -matrix.min(0)))


def block_params(
    matrix: Array, bits: int, block: int, importance: Array | None = None, symmetric: bool = False
) -> WeightParams:
    """Parameters for each block, searched for the least squared error, weighted by row."""
    scales, lows = np.empty((2, -(-len(matrix) // block), matrix.shape[1]), np.float32)
    weights = np.ones(len(matrix)) if importance is None else importance / importance.max() + 1e-9
    shares = np.array(_SHARES[bits], np.float32)
    top = np.float32(2**bits - 1)
    _search_blocks(matrix, weights.astype(np.float32), block, top, shares, symmetric, scales, lows)
    # Scales are stored as float16 where they fit, so they are rounded before the weights are.
    if (largest := scales.max()) < 6e4 and largest > 2.0**-14:
        scales = np.maximum(scales.astype(np.float16), np.float16(2.0**-24)).astype(np.float32)
    return WeightParams(scales, lows, lows + top, block)


@compiled()
def _row(columns: int) -> Array:
    return np.zeros(columns, np.float32)


@compiled(nogil=True, fastmath=True, error_model="numpy")
def _search_blocks(
    matrix: Array,
    importance: Array,
    block: int,
    top: np.float32,
    shares: Array,
    symmetric: bool,
    scales: Array,
    lows: Array,
) -> None:
    columns, zero, middle = matrix.shape[1], np.float32(0), (top + np.float32(1)) / np.float32(2)
    # Apart, and not rows of one array, so that the compiler knows that they do not overlap.
    least, most, best = _row(columns), _row(columns), _row(columns)
    along, length, inverse, low = _row(columns), _row(columns), _row(columns), _row(columns)
    for at in range(len(scales)):
        rows = range(at * block, min((at + 1) * block, len(matrix)))
        least[:], most[:], best[:] = zero, zero, zero
        scales[at], lows[at] = SMALLEST_SCALE, -middle
        for row in rows:
            for n in range(columns):
                least[n], most[n] = min(least[n], matrix[row, n]), max(most[n], matrix[row, n])
        for below in shares:
            for above in shares:
                for n in range(columns):
                    under, over = -least[n] * below, most[n] * above
                    step = (
                        max(under / middle, over / (top - middle))
                        if symmetric
                        else (under + over) / top
                    )
                    inverse[n] = np.float32(1) / np.float32(max(step, SMALLEST_SCALE))
                    low[n] = -middle if symmetric else -min(np.rint(under * inverse[n]), top)
                    along[n], length[n] = zero, np.float32(1e-20)
                for row in rows:
                    weights, weight = matrix[row], importance[row]
                    for n in range(columns):
                        level = min(max(np.rint(weights[n] * inverse[n]), low[n]), low[n] + top)
                        along[n] += weight * level * weights[n]
                        length[n] += weight * level * level
                # The best step for these integers is a projection, which explains this much.
                for n in range(columns):
                    fitted = along[n] / length[n]
                    if fitted * along[n] > best[n]:
                        best[n], scales[at, n], lows[at, n] = fitted * along[n], fitted, low[n]
