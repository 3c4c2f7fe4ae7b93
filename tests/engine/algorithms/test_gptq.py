import ctypes
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantry.engine.algorithms.gptq.rounding import factorise, round_to_nearest, round_with_gptq
from quantry.engine.algorithms.scale_migration import RoundingNoise, migration_factors, total_noise
from quantry.engine.algorithms.weight_params import block_params, channel_params
from quantry.engine.compute.algebra import Algebra, gpu_algebra


def problem(seed, rows=300, columns=24):
    random = np.random.default_rng(seed)
    inputs = random.normal(size=(900, 12)) @ random.normal(size=(12, rows))
    inputs += 0.3 * random.normal(size=inputs.shape)
    matrix = random.normal(random.normal(), 1, (rows, columns))
    return inputs.astype(np.float32), matrix.astype(np.float32)


def fed_back(inputs, matrix, params, algebra=None):
    codes = np.zeros(matrix.shape, np.int16)
    factored = factorise(inputs.T @ inputs / len(inputs), 0.02, algebra or Algebra())
    round_with_gptq(matrix, params, factored, np.arange(len(matrix)), codes)
    return codes


def error(inputs, matrix, params, codes):
    steps = np.repeat(params.scales, params.block, axis=0)[: len(matrix)]
    return np.square(inputs @ (matrix - codes * steps)).mean()


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(2, 70))
def test_pair_safe_weights_cannot_saturate_however_they_are_rounded(seed, rows):
    inputs, matrix = problem(seed, rows)
    params = channel_params(matrix, "pairs")
    for codes in (round_to_nearest(matrix, params), fed_back(inputs, matrix, params)):
        assert np.abs(codes).max() <= 127
        worst = 255 * np.abs(codes[:-1:2].astype(int) + codes[1::2]).max()
        assert worst <= np.iinfo(np.int16).max


def test_pair_safe_weights_are_finer_than_seven_bits():
    matrix = problem(0)[1]
    matrix -= matrix.mean()
    pairs, half = (channel_params(matrix, headroom).scales for headroom in ("pairs", "half"))
    assert (half / pairs).mean() > 1.3


@pytest.mark.parametrize("bits", [None, 4, 2])
def test_error_feedback_beats_rounding_to_nearest_on_fresh_inputs(bits):
    inputs, matrix = problem(1)
    params = block_params(matrix, bits, 32) if bits else channel_params(matrix, "pairs")
    codes, fresh = fed_back(inputs[:700], matrix, params), inputs[700:]
    nearest = round_to_nearest(matrix, params)
    assert error(fresh, matrix, params, codes) < error(fresh, matrix, params, nearest) / 5


def on_this_cpu(folder):
    """Compiles a CUDA kernel as plain C++, and runs its threads one after another."""

    @cache
    def compile(source, name):
        prelude = "#include <math.h>\n#define __global__\nstruct { int x; } blockIdx, blockDim;\n"
        prelude += 'extern "C" { struct Index { int x; } threadIdx; }\n'
        (folder / "kernel.cpp").write_text(prelude + source)
        subprocess.run(
            ["c++", "-shared", "-fPIC", "-o", "kernel.so", "kernel.cpp"], cwd=folder, check=True
        )
        library = ctypes.CDLL(str(folder / "kernel.so"))

        def launch(grid, block, given):
            assert all(one.flags.c_contiguous for one in given)
            plain = [
                ctypes.c_void_p(one.ctypes.data) if one.ndim else ctypes.c_int64(one)
                for one in given
            ]
            for thread in range(grid[0] * block[0]):
                ctypes.c_int.in_dll(library, "threadIdx").value = thread
                library[name](*plain)

        return launch

    return compile


@pytest.mark.parametrize("where", ["numpy", "cupy"])
def test_the_algebra_for_gpus_rounds_as_the_compiled_loops_do(where, tmp_path):
    algebra = Algebra(in_main_memory=False, compile=on_this_cpu(tmp_path))
    if where == "numpy" and not shutil.which("c++"):
        pytest.skip("It needs a C++ compiler.")
    if where == "cupy":
        pytest.importorskip("cupy")
        algebra = gpu_algebra(pytest.fail)
    inputs, matrix = problem(2)
    for params in (channel_params(matrix, "pairs"), block_params(matrix, 4, 32)):
        ours, theirs = fed_back(inputs, matrix, params), fed_back(inputs, matrix, params, algebra)
        assert np.mean(ours == theirs) > 0.9  # one tie that falls the other way changes a column
        assert error(inputs, matrix, params, theirs) == pytest.approx(
            error(inputs, matrix, params, ours), rel=0.1
        )


def test_a_covariance_of_low_rank_is_still_factored():
    row = np.arange(50, dtype=np.float32)[None]
    assert (factorise(row.T @ row, 1e-9, Algebra()).pivots > 0).all()


@pytest.mark.parametrize("bits", [4, 2])
def test_searched_block_scales_beat_the_blocks_extremes(bits):
    matrix = problem(3, 64, 200)[1]
    matrix -= matrix.mean()
    blocks = matrix.reshape(2, 32, -1)
    low, step = blocks.min(1, keepdims=True), np.ptp(blocks, 1, keepdims=True) / (2**bits - 1)
    zero = np.rint(-low / step)
    plain = (np.clip(np.rint(blocks / step) + zero, 0, 2**bits - 1) - zero) * step
    params = block_params(matrix, bits, 32)
    searched = round_to_nearest(matrix, params) * np.repeat(params.scales, 32, axis=0)
    assert np.square(matrix - searched).sum() < 0.92 * np.square(blocks - plain).sum()


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_balancing_is_as_good_as_the_best_power_law(seed):
    random = np.random.default_rng(seed)
    sizes, strengths = np.exp(random.normal(size=(2, 64)))
    peaks = (np.abs(random.normal(size=(100, 64))) * sizes).astype(np.float32)
    magnitudes = (np.abs(random.normal(size=(100, 64))) * strengths).astype(np.float32)
    terms = [RoundingNoise(peaks, strengths**2)], [RoundingNoise(magnitudes, 0.4 * sizes**2)]
    laws = [strengths ** (1 - alpha) / sizes**alpha for alpha in np.linspace(0, 1, 11)]
    best = min(total_noise(*terms, factors) for factors in laws)
    assert total_noise(*terms, migration_factors(*terms)) < 1.02 * best
