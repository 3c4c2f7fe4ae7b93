"""The format's definition, in numpy, against float arithmetic."""

import numpy as np
import pytest

from quantry.engine.bitserial import oracle
from quantry.engine.packed.layer import Levels, Sliding, pack_bits

random = np.random.default_rng(0)


def float_convolution(images, weights, strides, pads, fill=0):
    """NHWC, one tap at a time."""
    top, left, bottom, right = pads
    padded = np.pad(images, ((0, 0), (top, bottom), (left, right), (0, 0)), constant_values=fill)
    height, width = np.subtract(padded.shape[1:3], weights.shape[1:3]) + 1
    return sum(
        padded[:, y : y + height : strides[0], x : x + width : strides[1]] @ weights[:, y, x].T
        for y, x in np.ndindex(weights.shape[1:3])
    )


def signs(*shape):
    return random.choice([-1.0, 1.0], shape)


@pytest.mark.parametrize("channels", [1, 2, 8, 59, 64])
def test_packing(channels):
    bits = random.random((2, 3, channels)) > 0.5
    packed = pack_bits(bits)
    assert packed.dtype == np.uint8 and packed.shape == (2, 3, -(-channels // 8))
    for c in range(8 * packed.shape[-1]):
        expected = bits[..., c] if c < channels else 0
        assert (packed[..., c // 8] >> c % 8 & 1 == expected).all()


def test_levels_and_their_planes():
    levels = Levels((0.5, 1.5, 2.5), 0, 1).of(np.array([-4, 0.4, 0.6, 1.4, 1.6, 2.6, 9, np.nan]))
    assert levels.tolist() == [0, 0, 1, 1, 2, 3, 3, 0]
    assert [plane.tolist() for plane in oracle.planes(levels, 2)] == [[0b01101100], [0b01110000]]


def test_padding_is_zero_bytes():
    packed = random.integers(1, 256, (2, 3, 4, 5), np.uint8)
    padded = oracle.pad(packed, (1, 2, 3, 0))
    assert padded.shape == (2, 7, 6, 5) and np.count_nonzero(padded) == packed.size
    assert (padded[:, 1:4, 2:] == packed).all()


def test_gemm():
    rows, filters = signs(5, 72), signs(9, 72)
    assert (
        oracle.binary_gemm(pack_bits(rows > 0), pack_bits(filters > 0)) == rows @ filters.T
    ).all()


def test_a_lone_product_pads_with_minus_one():
    images, weights, sliding = signs(2, 5, 6, 16), signs(3, 3, 2, 16), Sliding((2, 1), (1, 2, 0, 3))
    found = oracle.binary_convolution(pack_bits(images > 0), pack_bits(weights > 0), sliding)
    assert (found == float_convolution(images, weights, sliding.strides, sliding.pads, -1)).all()


def test_the_worked_example():
    weights = pack_bits(np.array([[1, -1, -1]]) > 0)
    products = [oracle.binary_gemm(p, weights) for p in oracle.planes(np.array([3, 0, 2]), 2)]
    normalisation = oracle.filter_normalisation(weights)
    assert [y.item() for y in products] == [8, 6] and normalisation.item() == -6
    assert oracle.unify(products, normalisation).item() == 1
