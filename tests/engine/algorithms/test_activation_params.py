import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.algorithms.activation_params import choose_params
from quantry.engine.graph.quant_params import QuantParams

FLT_MAX = float(np.finfo(np.float32).max)
ENDS = st.floats(width=32, allow_nan=False, allow_infinity=False)
SYMMETRIES = st.sampled_from(["asymmetric", "symmetric", "symmetric-uint8", "power-of-two"])


@pytest.mark.parametrize(
    ("low", "high", "scale", "zero_point"),
    [
        (2, 5, 5 / 255, 0),
        (-5, -2, 5 / 255, 255),
        (0, 1e-8, 1e-8 / 255, 0),
        (-1e-3, 1000, 1000.001 / 255, 0),
        (-1000, 1e-3, 1000.001 / 255, 255),
        (-1, 3, 4 / 255, 64),
        (-FLT_MAX, FLT_MAX, FLT_MAX / 127.5, 128),
    ],
)
def test_known_ranges(low, high, scale, zero_point):
    assert choose_params(low, high) == QuantParams(pytest.approx(scale), zero_point)


@given(ENDS, ENDS, SYMMETRIES, st.sampled_from([8, 16]))
def test_any_range_is_covered_and_zero_is_exact(a, b, symmetry, bits):
    params = choose_params(min(a, b), max(a, b), symmetry, bits)
    assert 0 < np.float32(params.scale) < np.inf
    assert params.quantize(np.zeros(1, np.float32)) == params.zero_point
    assert params.range[0] - 0.51 * params.scale <= min(a, b)
    assert params.range[1] + 0.51 * params.scale >= max(a, b)


def test_a_range_of_no_width_gets_a_usable_scale():
    assert 1e-3 < choose_params(0, 0).scale <= 1


@pytest.mark.parametrize("ends", [(1, -1), (math.nan, 1), (0, math.nan), (0, math.inf)])
def test_what_is_not_a_range_is_an_error(ends):
    with pytest.raises(ValueError, match="not a range"):
        choose_params(*ends)


def test_symmetries():
    assert choose_params(-1, 2.54, "symmetric") == QuantParams(pytest.approx(0.02), 0, "int8")
    assert choose_params(1, 2.55, "symmetric-uint8") == QuantParams(pytest.approx(0.01), 0, "uint8")
    assert choose_params(-1, 2.54, "symmetric-uint8") == choose_params(-1, 2.54, "symmetric")
    assert choose_params(-1, 2.54, "power-of-two") == QuantParams(1 / 32, 0, "int8")


def test_ties_go_to_even_and_the_ends_saturate():
    values = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 900, -np.inf])
    assert QuantParams(1, 0, "int8").quantize(values).tolist() == [0, 2, 2, 0, -2, 127, -128]
