"""Every method that this CPU can run, against the oracle and the float convolution."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantry.engine.bitserial import oracle
from quantry.engine.bitserial.methods import fastest_method, methods
from quantry.engine.bitserial.stack import Crew, Stack
from quantry.engine.packed.layer import BinaryLayer, Levels, Sliding, pack_bits
from quantry.errors import RuntimeRefusal
from tests.engine.bitserial.test_oracle import float_convolution

LEVELS = {1: Levels((0.0,), -1, 2), 2: Levels((0.5, 1.5, 2.5), 0, 1)}
every_method = pytest.mark.parametrize("method", [*methods(1), *methods(2)], ids=str)
ALONE = Crew(1)


def make(bits, channels, filters, kernel=(3, 3), strides=(1, 1), pads=(1,) * 4, bias=True, seed=0):
    random = np.random.default_rng([seed, channels, filters])
    signs = random.choice([-1.0, 1.0], (filters, *kernel, channels))
    shift = random.standard_normal(filters, np.float32) * bias
    scale, sliding = np.ones(filters, np.float32), Sliding(strides, pads)
    return BinaryLayer(pack_bits(signs > 0), channels, LEVELS[bits], scale, shift, sliding), signs


def inputs(bits, *shape):
    return np.random.default_rng(1).choice(LEVELS[bits].integers, shape)


def run(layers, images, methods=(), crew=ALONE):
    return Stack(layers, crew, methods).run(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


def check(method, channels=9, filters=5, batch=1, size=(7, 6), **options):
    layer, signs = make(method.bits, channels, filters, **options)
    images = inputs(method.bits, batch, *size, channels)
    found = run([layer], images, [method])
    expected = float_convolution(images, signs, layer.sliding.strides, layer.sliding.pads)
    np.testing.assert_allclose(found, expected + layer.bias, rtol=0, atol=1e-3)
    np.testing.assert_array_equal(found, oracle.run(layer, images), strict=True)


@every_method
def test_kernels_one_to_five(method):
    for kernel in product(range(1, 6), repeat=2):
        check(method, kernel=kernel)


@every_method
def test_strides_one_to_three(method):
    for strides in product(range(1, 4), repeat=2):
        check(method, strides=strides)


@every_method
def test_each_pad_zero_to_three(method):
    for side, width in product(range(4), repeat=2):
        check(method, pads=tuple(width * (side == n) for n in range(4)))


@every_method
def test_channels_batches_and_bias(method):
    for channels, batch, bias in product([1, 2, 32, 59, 130], [1, 3], [False, True]):
        check(method, channels, channels + 7, batch, bias=bias)


@every_method
@settings(max_examples=40)
@given(
    channels=st.integers(1, 100),
    filters=st.integers(1, 140),
    batch=st.integers(1, 3),
    size=st.tuples(st.integers(5, 19), st.integers(5, 19)),
    kernel=st.tuples(*[st.integers(1, 5)] * 2),
    strides=st.tuples(*[st.integers(1, 3)] * 2),
    pads=st.tuples(*[st.integers(0, 3)] * 4),
    bias=st.booleans(),
)
def test_randomised(method, **case):
    check(method, **case)


@every_method
@pytest.mark.parametrize(("rows", "depth", "filters"), [(1, 3, 1), (7, 59, 70), (300, 1000, 9)])
def test_gemm(method, rows, depth, filters):
    layer, signs = make(method.bits, depth, filters, (1, 1), pads=(0,) * 4)
    x = inputs(method.bits, 2, rows, depth)
    found = Stack([replace(layer, axes=0)], ALONE, [method]).run(x)
    np.testing.assert_allclose(found, x @ signs[:, 0, 0].T + layer.bias, rtol=0, atol=1e-3)


@pytest.mark.parametrize("bits", [1, 2])
@pytest.mark.parametrize("depth", [21845, 21846, 65535, 65536])
def test_no_count_overflows(bits, depth):
    layer, _ = make(bits, depth, 64, (1, 1), pads=(0,) * 4, bias=False)
    layer = replace(layer, weights=np.zeros_like(layer.weights), axes=0)
    top = LEVELS[bits].integers[-1]
    fitting = methods(bits) if depth * (2**bits - 1) < 2**16 else [fastest_method(layer)]
    for method in fitting:
        found = Stack([layer], ALONE, [method]).run(np.full((2, depth), top))
        assert (found == -top * depth).all()


@every_method
@pytest.mark.parametrize("other_bits", [1, 2])
def test_a_stack_equals_its_layers_one_by_one(method, other_bits):
    random = np.random.default_rng(2)
    layers = [
        make(method.bits, 20, 70)[0],
        make(other_bits, 70, 33, strides=(2, 1))[0],
        make(method.bits, 33, 20, (2, 3))[0],
    ]
    layers = [replace(one, scale=random.standard_normal(one.filters, "f") / 9) for one in layers]
    layers[1] = replace(layers[1], levels=Levels((-1.0, -0.2, 0.6)[: 2**other_bits - 1], -3, 2))
    expected = images = random.standard_normal((2, 13, 11, 20), np.float32)
    for layer in layers:
        expected = oracle.run(layer, expected)
    found = run(layers, images, [method, methods(other_bits)[0], method])
    np.testing.assert_array_equal(found, expected)


def test_threads_share_a_layer_and_callers_share_the_threads():
    layer, images = make(2, 128, 128)[0], inputs(2, 1, 128, 40, 40)
    expected, stack = Stack([layer], ALONE).run(images), Stack([layer], Crew(3))
    with ThreadPoolExecutor(3) as callers:
        assert all((found == expected).all() for found in callers.map(stack.run, [images] * 9))


@pytest.mark.parametrize("shape", [(1, 8, 5, 5), (9, 5, 5), (1, 9, 2, 5)])
def test_refuses_an_input_that_does_not_fit(shape):
    with pytest.raises(RuntimeRefusal):
        Stack([make(1, 9, 4, pads=(0,) * 4)[0]], ALONE).run(np.zeros(shape, np.float32))


def test_empty_batches():
    layer = make(2, 9, 4, (1, 1), pads=(0,) * 4)[0]
    assert Stack([layer], ALONE).run(np.zeros((0, 9, 6, 6), "f")).shape == (0, 4, 6, 6)
    assert Stack([replace(layer, axes=0)], ALONE).run(np.zeros((2, 0, 9), "f")).shape == (2, 0, 4)


ASSEMBLY = """
from quantry.engine.bitserial import kernels, methods, stack
for bits in (1, 2):
    stack.compile_kernels(method := methods.methods(bits)[0])
    print(*kernels.convolver(method).inspect_asm().values())
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="It reads x86 assembly.")
@pytest.mark.skipif(len(methods(2)) == 1, reason="This CPU has no AVX2.")
def test_compiles_to_vector_code_for_avx2_alone(tmp_path):
    variables = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
    variables |= {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", ASSEMBLY]
    assembly = subprocess.check_output(command, env=os.environ | variables, text=True)
    assert "zmm" not in assembly and "vfmadd" not in assembly  # which would round only once
    assert sum("vpshufb" in line and "ymm" in line for line in assembly.splitlines()) > 64
