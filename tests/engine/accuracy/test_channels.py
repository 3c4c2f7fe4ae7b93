import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, softmax

from tests.engine.accuracy.signals import codes, noisy, normal, sqnr


def head(pixels=640):
    """Four coordinates, then scores of classes that are common, rare and never seen."""
    x = normal(12, 1, 20, 64)
    x[:, :, 12:] -= np.float32([3, 3, 4, 4, 9, 9, 14, 14])[:, None]
    x = expit(x)
    x[:, :, :4] *= pixels
    return x


@pytest.mark.parametrize("axis", [1, 2])
def test_scores_ruined_beside_coordinates_miss_the_budget(bench, axis):
    golden, got = head(), noisy(head(), 0.5)
    scores_db = sqnr(golden[:, :, 4:], got[:, :, 4:])
    golden, got = (np.ascontiguousarray(np.moveaxis(x, 2, axis + 1)) for x in (golden, got))
    judge, candidate = bench.pair({"y": golden}, {"y": got})
    found = judge.assess(candidate)
    (y,) = found.outputs
    assert y.sqnr_db > 45
    assert y.missed == ["sqnr_db"]
    assert [(group.axis, group.channels) for group in y.groups] == [(axis, "4-19")]
    assert found.sqnr_db == approx(scores_db)
    assert scores_db - 28 < found.slack_db <= scores_db - 25
    noise = np.mean([judge.noise(index, [x]) for index, x in enumerate(got)], 0)
    assert -10 * np.log10(noise) == approx([y.centred_sqnr_db + 6, found.slack_db + 25], abs=0.01)


def test_sound_scores_pass_though_the_rare_classes_are_all_noise(bench):
    assert bench.assess({"y": head()}, {"y": noisy(head(), 0.003)}).passed


def scaled(scales):
    return normal(12, 1, 30, len(scales)) * np.float32(scales)


@pytest.mark.parametrize(
    ("x", "channels"),
    [
        (expit(scaled([1] * 11)) * np.float32([640] * 4 + [1] + [640, 640, 1] * 2), "4, 7, 10"),
        (expit(scaled([1] * 12) - np.float32([0] * 4 + [5] * 8)), "4-11"),
        (scaled([1e5, 1, 1e5]), "1"),
        (scaled([100] * 16 + [1] * 16), "16-31"),
    ],
)
def test_other_mixed_quantities_are_judged_apart(bench, x, channels):
    (y,) = bench.assess({"y": x}, {"y": x}).outputs
    assert [group.channels for group in y.groups] == [channels]


@pytest.mark.parametrize(
    "x",
    [
        scaled([1] * 30 + [1e-3, 1e-30] + [1] * 32),
        scaled([1] * 30 + [300] + [1] * 33),
        scaled(np.geomspace(1, 1e-3, 64)),
        scaled([1] * 8 + [0] * 8) + np.float32(0.01),
        softmax(scaled([1] * 6) + np.float32([9, 9, 0, 0, 0, 0]), -1),
    ],
)
def test_weak_and_outlier_channels_raise_no_alarm(bench, x):
    found = bench.assess({"y": x}, {"y": noisy(x, 0.003)})
    assert found.passed
    assert not found.outputs[0].groups
    assert "ruined_channels" not in codes(found)


def test_one_lost_channel_among_many_is_a_warning(bench):
    found = bench.assess({"y": scaled([1] * 500)}, {"y": scaled([0] + [1] * 499)})
    assert found.outputs[0].worst_channel_sqnr_db == 0
    assert "ruined_channels" in codes(found)
