import numpy as np
import pytest

from quantry.engine.algorithms.hadamard import mixed
from tests.engine.graphs import build, normal
from tests.engine.runs import quantize, weight


@pytest.mark.parametrize("size", [16, 32])
def test_mixing_both_operands_keeps_their_product(size):
    rows, weights = normal(5, 64), normal(7, 64, seed=1)
    product = mixed(rows, size) @ mixed(weights, size).T
    np.testing.assert_allclose(product, rows @ weights.T, atol=1e-4)


@pytest.mark.parametrize("plain", ["dynamic", "per-token"])
def test_it_gains_where_each_token_has_a_spike_in_another_channel(tmp_path, plain):
    def spiky(seed):
        random = np.random.default_rng(seed)
        values = random.normal(size=(48, 1, 8, 128))
        return [{"x": one} for one in np.float32(values * np.where(abs(values) > 2.6, 12, 1))]

    model = build(
        "(float[1, 8, 128] x) => (float[1, 8, 64] y) { y = MatMul (x, w) }", w=weight(128, 64)
    )
    without, with_it = (
        quantize(tmp_path, model, spiky(0), scheme="int8", rules=[{"op": "MatMul", "form": form}])
        for form in (plain, f"{plain}-hadamard")
    )
    assert with_it.sqnr(spiky(1)) > without.sqnr(spiky(1)) + 2
