import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import binomtest

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.classes import compare_classes
from quantry.engine.accuracy.estimates import SampleSums
from quantry.engine.accuracy.families import decisions, power
from quantry.engine.accuracy.intervals import paired_difference, wilson
from quantry.engine.accuracy.shares import DecisionSums
from tests.engine.accuracy.signals import codes, noisy, normal


def measure(key, level, seed, samples=100, fresh=1):
    """A classifier whose samples differ in how much noise they get."""
    random = np.random.default_rng(seed)
    x, error = random.standard_normal((2, samples, 1, 10))
    error *= level * random.lognormal(0, 0.4, (samples, 1, 1))
    if key in ("sqnr_db", "cosine"):
        table = np.stack([x * x, error * error, x * error], -1).sum((1, 2))
        return power.ESTIMATORS[key](SampleSums(table))
    labels = (x + random.normal(0, 0.4, x.shape)).argmax(-1)
    rows = zip(x, x + error, labels, strict=True)
    made = [compare_classes(a, b, 1, False, None, c) for a, b, c in rows]
    return decisions.ESTIMATORS[key].estimate(DecisionSums(made, True, fresh))


LIMITS = {"sqnr_db": 25, "cosine": 0.999, "kl": 0.002, "agreement": 0.95, "accuracy_drop": 0.02}


@pytest.mark.parametrize(("key", "limit"), LIMITS.items())
def test_spending_the_safe_slack_mostly_passes_on_fresh_samples(key, limit):
    passes, margins = [], []
    for seed in range(30):
        slack, safe = measure(key, 0.03, seed).slack(limit)
        passes.append(
            METRICS[key].meets(measure(key, 0.03 * 10 ** (safe / 20), 99 + seed).value, limit)
        )
        margins.append(slack - safe)
    assert np.mean(passes) >= 0.8
    assert np.mean(margins) < {"agreement": 8, "accuracy_drop": 20}.get(key, 2)


def test_a_large_verdict_set_needs_less_room_for_agreement_and_still_passes():
    passes, gains = [], []
    for seed in range(20):
        small, large = (measure("agreement", 0.01, seed, 64, n).slack(0.99)[1] for n in (1, 10))
        fresh = measure("agreement", 0.01 * 10 ** (large / 20), 99 + seed, 640)
        passes.append(METRICS["agreement"].meets(fresh.value, 0.99))
        gains.append(large - small)
    assert np.mean(passes) >= 0.8
    assert 5 < min(gains) <= max(gains) < 6


@pytest.mark.parametrize("key", ["sqnr_db", "cosine", "kl"])
def test_spending_all_the_slack_lands_on_the_limit(key):
    slack, _ = measure(key, 0.01, 0).slack(LIMITS[key])
    assert measure(key, 0.01 * 10 ** (slack / 20), 0).slack(LIMITS[key])[0] == approx(0, abs=0.2)


def test_slack_follows_the_noise_while_no_decision_changes():
    loud, quiet = (measure("agreement", level, 0) for level in (1e-4, 1e-5))
    assert loud.value == quiet.value == 1
    assert quiet.slack(0.999)[1] - loud.slack(0.999)[1] == approx(20, abs=0.1)


@pytest.mark.parametrize("samples", [8, 64])
def test_the_interval_covers_the_truth(samples):
    truth = measure("sqnr_db", 0.1, 0, 4000).value
    found = [measure("sqnr_db", 0.1, seed, samples).interval for seed in range(1, 101)]
    assert 88 <= sum(low <= truth <= high for low, high in found) <= 99


@given(st.integers(0, 500), st.integers(0, 500), st.integers(1, 500))
def test_intervals_of_counts(lost, gained, rest):
    count = lost + gained + rest
    assert wilson(lost / count, count) == approx(
        tuple(binomtest(lost, count).proportion_ci(method="wilson")), abs=1e-6
    )
    low, high = paired_difference(lost / count, gained / count, count)
    assert -1 <= low < (lost - gained) / count < high <= 1


def test_too_few_samples_says_how_many_would_do(bench):
    def assess(samples):
        x = {"logits": normal(samples, 1, 3)}
        return bench.assess(x, x, {"agreement": 0.99})

    few = assess(64)
    assert few.passed
    assert "interval_past_budget" in codes(few)
    assert "Use about 381." in few.warnings[-1].message
    assert codes(assess(381)) == ["class_axis_recognised"]


def test_an_interval_warns_only_near_the_budget(bench):
    x = normal(30, 1, 10)
    sides = {"y": x}, {"y": noisy(x, 0.1)}
    level = bench.assess(*sides).sqnr_db
    assert codes(bench.assess(*sides, {"sqnr_db": level - 3})) == []
    assert "interval_past_budget" in codes(bench.assess(*sides, {"sqnr_db": level - 0.1}))
