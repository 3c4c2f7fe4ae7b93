import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from quantry.engine.calibration.ranges import choose_range
from quantry.engine.calibration.statistics import TensorObserver

VALUES = arrays(np.float32, st.integers(1, 40), elements=st.floats(-(2.0**60), 2.0**60, width=32))


def observed(*values, axis=None):
    observer = TensorObserver(axis)
    for array in values:
        observer.add(np.asarray(array, np.float32))
    return observer.result()


@given(st.lists(VALUES, min_size=1, max_size=5))
def test_a_histogram_rebins_without_loss_whatever_the_order(batches):
    forwards, backwards = observed(*batches), observed(*reversed(batches))
    together = np.concatenate(batches).astype(float)
    histogram = forwards.histogram
    bins = np.floor(together[together != 0] / histogram.width).astype(int) + 2048
    np.testing.assert_array_equal(histogram.counts, np.bincount(bins, minlength=4096))
    np.testing.assert_array_equal(histogram.counts, backwards.histogram.counts)
    assert histogram.zeros == (together == 0).sum()
    assert (forwards.low, forwards.high) == (together.min(), together.max())


def test_the_bulk_of_a_large_tensor_is_sampled_but_its_rare_large_values_are_all_counted():
    values = np.random.default_rng(0).normal(size=1 << 20)
    values[[3, 500_001, 900_007]] = 80, 90, -100
    histogram = observed(values).histogram
    assert histogram.counts[np.abs(histogram.centres()) > 50].sum() == 3
    assert histogram.counts.sum() == pytest.approx(values.size, rel=0.01)
    within_one = histogram.counts[np.abs(histogram.centres()) < 1].sum()
    assert within_one / values.size == pytest.approx(0.683, abs=0.03)


@pytest.mark.parametrize("axis", [1, -1])
def test_channels(axis):
    batches = np.random.default_rng(0).normal(2, 3, (3, 2, 5, 6, 7))
    channels = observed(*batches, axis=axis).channels
    rows = np.moveaxis(np.concatenate(batches), axis, -1).reshape(-1, batches[0].shape[axis])
    for found, function in zip(
        vars(channels).values(), (np.min, np.max, np.mean, np.std), strict=True
    ):
        np.testing.assert_allclose(found, function(rows, axis=0), rtol=1e-4)


@pytest.mark.parametrize("filler", [np.nan, np.inf, -np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize("place", [0, 17, 99])
def test_masks_and_nan_are_left_out_and_noted(filler, place):
    values = np.linspace(-2, 3, 101)
    values[place + 1 if place == 0 else place] = filler
    for axis in (None, -1):
        tensor = observed(np.stack([values, values]), axis=axis)
        assert (tensor.low, tensor.high, tensor.unbounded) == (-2, 3, True)


def test_a_tensor_that_was_always_empty_has_no_profile():
    assert observed(np.zeros((2, 0))) is None


def rounding_error(values, low, high):
    step = (high - low) / 255
    return np.square(np.rint(np.clip(values, low, high) / step) * step - values).mean()


def test_the_four_calibration_methods_on_heavy_tails():
    values = np.random.default_rng(0).laplace(size=(500, 4000))
    values[0, :2] = -25, 30
    tensor = observed(*values)
    found = {m: choose_range(tensor, m, 8) for m in ("minmax", "mse", "percentile", "entropy")}
    assert found["minmax"] == (-25, 30)
    assert found["percentile"] == pytest.approx(np.percentile(values, [0.01, 99.99]), abs=0.05)
    assert 5 < found["entropy"][1] < 25
    best = min(rounding_error(values[:50], -end, end) for end in range(8, 30, 2))
    assert rounding_error(values, *found["mse"]) < 0.6 * rounding_error(values, *found["minmax"])
    assert rounding_error(values[:50], *found["mse"]) < 3 * best


@pytest.mark.parametrize("method", ["minmax", "mse", "percentile", "entropy"])
@given(VALUES)
def test_every_method_gives_a_range_with_zero_inside_what_was_seen(method, values):
    low, high = choose_range(observed(*[np.tile(values, 64)] * 4), method, 8)
    assert min(values.min(), 0) <= low <= 0 <= high <= max(values.max(), 0)


def test_a_handful_of_values_leaves_room_for_larger_ones():
    assert choose_range(observed([-1, 0.5, 2]), "mse", 8) == pytest.approx((-1.5, 3), rel=0.01)
