"""Samples are judged one by one, and an offset that they share is not signal."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from tests.engine.accuracy.signals import codes, noisy, normal, sqnr


def levels(share, level, count=100, seed=3):
    """A gain for each sample: `level` for this share of them, and 1 for the rest."""
    gains = np.ones((count, 1, 1), np.float32)
    gains[np.random.default_rng(seed).permutation(count)[: round(share * count)]] = level
    return gains


X = normal(100, 1, 32)


@pytest.mark.parametrize("offset", [0, 30 * normal(1, 1, 32, seed=5)], ids=["plain", "offset"])
@pytest.mark.parametrize("width", [1, 4, 32])
def test_a_few_loud_samples_do_not_carry_the_quiet_ones(bench, width, offset):
    x = (X * levels(0.1, 100) + offset)[..., :width]
    found = bench.assess({"y": x}, {"y": noisy(x, 0.7)}, {"sqnr_db": 20})
    assert found.outputs[0].sqnr_db > 25
    assert found.deciding.metric in ("median_sample_sqnr_db", "p5_sample_sqnr_db")
    assert (found.deciding.implied, found.passed) == (True, False)


@pytest.mark.parametrize("width", [1, 32])
def test_a_quiet_minority_counts(bench, width):
    gains = levels(0.2, 0.01)
    x = X[..., :width] * gains
    found = bench.assess({"y": x}, {"y": noisy(x, 0.01)}, inputs={"x": normal(100, 1, 999) * gains})
    assert "p5_sample_sqnr_db" in found.outputs[0].missed
    assert all(gains[one.position] < 1 for one in found.outputs[0].worst_samples)


def test_a_few_ruined_samples_fail_and_are_named(bench):
    got = X.copy()
    got[[17, 60]] *= 0
    (y,) = bench.assess({"y": X}, {"y": got}, {"sqnr_db": 15}).outputs
    assert (y.missed, y.median_sample_sqnr_db) == (["p1_sample_sqnr_db"], 200)
    assert {one.position for one in y.worst_samples} == {17, 60}


@pytest.mark.parametrize(("share", "level"), [(0.5, 0), (0.3, 1e-4), (0.7, 1e-6), (0.03, 0.01)])
def test_silence_and_the_odd_quiet_sample_raise_no_alarm(bench, share, level):
    x = X * levels(share, level)
    found = bench.assess({"y": x}, {"y": noisy(x, 0.01)})
    assert found.passed
    assert ("ruined_samples" in codes(found)) == bool(level)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [1, 2, 12])
def test_values_that_are_small_by_chance_raise_no_alarm(bench, width, seed):
    x = normal(100, 1, width, seed=10 + seed)
    assert bench.assess({"y": x}, {"y": noisy(x, 0.04)}).passed


def test_scores_near_0_or_1_raise_no_alarm(bench):
    for logits in (6 * X[..., :1] - 8, X[..., :1] + 12):
        sides = [{"y": np.concatenate([expit(z), expit(-z)], -1)} for z in (logits, logits + 0.05)]
        assert bench.assess(*sides).passed


def test_a_budget_can_set_an_implied_limit_itself(bench):
    x = X * levels(0.1, 100)
    relaxed = {f"{key}_sample_sqnr_db": -20 for key in ("median", "p5", "p1")}
    assert bench.assess({"y": x}, {"y": noisy(x, 1)}, {"sqnr_db": 20} | relaxed).passed
    assert not bench.assess({"y": x}, {"y": -x}, relaxed).passed


@pytest.mark.parametrize("budget", [{"sqnr_db": 15}, {"cosine": 0.99}, {"sqnr_db": 2}])
@pytest.mark.parametrize(
    "offset",
    [np.full((1, 6, 12), 290), 90 * normal(1, 1, 12), 90 * normal(1, 6, 12)],
    ids=["whole", "channels", "positions"],
)
def test_a_constant_answer_fails_whatever_the_offset(bench, offset, budget):
    x = normal(20, 1, 6, 12, seed=4) + np.float32(offset)
    found = bench.assess({"y": x}, {"y": 0 * x + np.float32(offset)}, budget)
    assert found.outputs[0].sqnr_db > 30
    assert found.outputs[0].centred_sqnr_db == approx(0, abs=0.3)
    assert not found.passed


def test_an_offset_is_found_in_ragged_samples_and_in_a_lone_one(bench):
    offset = 90 * normal(1, 40, 12)
    ragged = [offset[:, :length] for length in range(20, 40)]
    golden = [noisy(x, 1, seed) for seed, x in enumerate(ragged)]
    assert not bench.assess({"y": golden}, {"y": ragged}).passed
    stream = np.repeat(offset[:, :1], 200, axis=1)
    assert not bench.assess({"y": [noisy(stream, 1)]}, {"y": [stream]}).passed


def test_a_steady_channel_is_not_carried_by_a_lively_one(bench):
    x = 290 + X[..., :2] * np.float32([50, 0.1])
    (y,) = bench.assess({"y": x}, {"y": np.where([True, False], x, np.float32(290))}).outputs
    assert y.centred_sqnr_db > 50
    assert [(group.channels, group.missed[0]) for group in y.groups] == [("1", "centred_sqnr_db")]


@pytest.mark.parametrize("hits", [0, 0.1])
def test_a_reranker_whose_scores_lie_near_minus_9(bench, hits):
    x = -9 + 0.5 * X[..., :1] + (levels(hits, 15) - 1)
    poor, sound = noisy(x, 0.21), noisy(x, 0.01)
    assert sqnr(x, poor) == approx(32.5, abs=1.5)
    assert not bench.assess({"logits": x}, {"logits": poor}).passed
    assert bench.assess({"logits": x}, {"logits": sound}).passed


def test_a_shift_of_whole_rows_does_not_hide_noise_in_logits(bench):
    x = X + 100 * normal(100, 1, 1, seed=7)
    assert (
        "centred_sqnr_db" in bench.assess({"logits": x}, {"logits": noisy(x, 1)}).outputs[0].missed
    )


def test_cosine_still_forgives_a_change_of_scale(bench):
    assert bench.assess({"y": X + 3}, {"y": 2 * (X + 3)}, {"cosine": 0.999}).passed


def test_the_search_is_shown_the_noise_in_quiet_samples_and_beside_an_offset(bench):
    def noise_db(x):
        judge, _ = bench.pair({"y": x}, {"y": x})
        noise = [judge.noise(index, [y]) for index, y in enumerate(noisy(x, 0.01))]
        return 10 * np.log10(np.mean(noise))

    assert noise_db(X) == approx(-40, abs=0.5)
    assert noise_db(X * levels(0.1, 100)) == approx(-50, abs=2)
    assert noise_db(X + 290) == approx(-46, abs=0.5)
