import pytest

from quantry.reports.baseline import Tolerances, changes_since
from tests.example_reports import DEVICE, latency, output, report


def states(before=None, tolerances=None, **now):
    changes = changes_since(before or report(), report(**now), Tolerances(**tolerances or {}))
    return {change.figure: change.state for change in changes if change.state != "held"}


def measuring(key, value, spread=0.0):
    return [output(**{key: value}, intervals={key: (value - spread, value + spread)})]


def sized(count):
    return {"float_bytes": 8_000_000, "bytes": count, "ratio": 8e6 / count}


@pytest.mark.parametrize(
    ("now", "figure"),
    [
        ({"outputs": measuring("sqnr_db", 32.9, 0.2)}, "SQNR"),
        ({"outputs": [output(sqnr_db=-200, intervals={})]}, "SQNR"),
        ({"outputs": measuring("agreement", 0.96, 0.005)}, "Agreement"),
        ({"outputs": measuring("kl", 0.013)}, "KL divergence"),
        ({"size": sized(2_110_000)}, "Size"),
        ({"latency": latency(1.65)}, "Speed-up"),
    ],
)
def test_a_clear_loss_is_a_regression_and_the_way_back_is_not(now, figure):
    assert states(**now) == {figure: "regressed"}
    assert states(report(**now)) == {}


@pytest.mark.parametrize(
    "now",
    [
        {},
        {"outputs": measuring("sqnr_db", 33.1)},
        {"outputs": measuring("sqnr_db", 31, 3)},
        {"outputs": measuring("agreement", 0.94, 0.04)},
        {"outputs": measuring("kl", 0.012)},
        {"size": sized(2_090_000)},
        {"latency": latency(1.75)},
        {"latency": latency(1.5, interval=(1.2, 1.99))},
        {"latency": latency(2, float_ms=400)},
        {"latency": latency(1.5, float_ms=0.05)},
    ],
)
def test_noise_is_no_regression(now):
    assert states(**now) == {}


def test_on_the_same_samples_wide_intervals_hide_no_loss():
    before = report(outputs=measuring("sqnr_db", 34, 4), verdict_fingerprint="a")
    worse = measuring("sqnr_db", 32, 4)
    assert states(before, outputs=worse, verdict_fingerprint="a") == {"SQNR": "regressed"}
    assert states(before, outputs=worse, verdict_fingerprint="b") == {}
    assert states(before, outputs=measuring("sqnr_db", 33.5, 4), verdict_fingerprint="a") == {}


def test_float_rounding_is_no_regression():
    exact = report(outputs=measuring("sqnr_db", 200))
    assert states(exact, outputs=measuring("sqnr_db", 75)) == {}
    assert states(exact, outputs=measuring("sqnr_db", 50)) == {"SQNR": "regressed"}


@pytest.mark.parametrize(
    "unlike",
    [
        {"device": DEVICE | {"processor": "Y"}},
        {"device": DEVICE | {"flags": []}},
        {"device": DEVICE | {"version": "2"}},
        {"device": DEVICE | {"name": "openvino"}},
        {"recipe": {"benchmark": {"shapes": {"x": [8]}}}},
        {"latency": latency(1, threads=4)},
        {"latency": None},
    ],
)
def test_speed_is_compared_only_under_like_conditions(unlike):
    assert states(**{"latency": latency(1)} | unlike) == {"Speed-up": "not compared"}


def test_a_weak_group_of_channels_counts_by_itself():
    def grouped(level):
        return [output(groups=[{"axis": 1, "channels": "4-83", "sqnr_db": level, "cosine": 1}])]

    assert states(report(outputs=grouped(30)), outputs=grouped(20)) == {"SQNR": "regressed"}


def test_what_either_side_did_not_measure_is_said():
    assert set(states(outputs=[output(name="other")]).values()) == {"not compared"}
    assert states(report(outputs=[{"name": "logits"}])) == {"Accuracy": "not compared"}


def test_tolerances_can_be_set():
    assert states(tolerances={"size": 0}, size=sized(2_000_001)) == {"Size": "regressed"}
    assert states(tolerances={"sqnr_db": 5}, outputs=measuring("sqnr_db", 30)) == {}
