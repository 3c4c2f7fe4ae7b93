"""Rounding one panel of rows on a GPU, in a single launch with a thread for each column."""

import numpy as np

from quantry.engine.compute.algebra import Algebra
from quantry.engine.tensors.arrays import Array

SOURCE = """
extern "C" __global__ void round_panel(
    const float* matrix, short* quantized, const long long* rows, const float* factor,
    const float* owed, float* errors, const float* scales, const float* lows, const float* highs,
    long long count, long long height, long long width, long long block, long long pair_limit)
{
    const long long column = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= width) return;
    for (long long index = count - 1; index >= 0; index--) {
        const long long row = rows[index], at = row / block * width + column;
        float wanted = owed[index * width + column];
        for (long long done = index + 1; done < count; done++)
            wanted += factor[done * count + index] * errors[done * width + column];
        const float weight = matrix[row * width + column];
        wanted = weight + wanted / factor[index * count + index];
        float level = fminf(fmaxf(rintf(wanted / scales[at]), lows[at]), highs[at]);
        if (pair_limit && (row ^ 1) < height) {
            const float other = quantized[(row ^ 1) * width + column];
            level = fminf(fmaxf(level + other, -pair_limit), pair_limit) - other;
        }
        quantized[row * width + column] = (short)level;
        errors[index * width + column] = weight - level * scales[at];
    }
}
"""
_THREADS = 128


def round_panel_on_gpu(
    algebra: Algebra,
    pair_limit: int,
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
    """What `rounding._round_panel` does. It fills `quantized` and `errors`, both contiguous."""
    assert algebra.compile
    xp, (height, width) = algebra.xp, matrix.shape
    matrix, factor, owed, scales, lows, highs = (
        xp.ascontiguousarray(one, np.float32) for one in (matrix, factor, owed, scales, lows, highs)
    )
    arrays = (
        matrix,
        quantized,
        xp.asarray(rows, np.int64),
        factor,
        owed,
        errors,
        scales,
        lows,
        highs,
    )
    sizes = map(np.int64, (len(rows), height, width, block, pair_limit * paired))
    kernel = algebra.compile(SOURCE, "round_panel")
    kernel((-(-width // _THREADS),), (_THREADS,), (*arrays, *sizes))
