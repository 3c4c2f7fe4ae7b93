import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.catalog.metrics import METRICS, MetricRow
from quantry.cli.summary import print_summary
from quantry.reports.figures import exact_figure, figure_beside
from quantry.reports.formats import FORMATS
from quantry.reports.outcome import Result
from quantry.reports.stored import with_limit_checks
from tests.example_reports import named_everywhere, output, report


def number_in(text):
    return float(text.rstrip("% dBpt"))


@given(
    st.sampled_from(["sqnr_db", "agreement", "kl", "cosine"]),
    st.integers(1, 9999).map(lambda count: count / 10_000),
    st.floats(1e-11, 0.1),
    st.sampled_from([-1, 1]),
)
def test_a_figure_is_shown_on_the_true_side_of_its_limit(metric, limit, gap, side):
    shown = number_in(figure_beside(metric, limit + side * gap, limit))
    assert (shown - number_in(exact_figure(metric, limit))) * side > 0


def test_a_figure_far_from_its_limit_or_on_it_stays_short():
    assert figure_beside("sqnr_db", 34.12345, 25) == "34.1 dB"
    assert figure_beside("agreement", 0.99, 0.99) == "99%"


@pytest.mark.parametrize("name", FORMATS)
def test_a_new_metric_needs_only_its_row(name, monkeypatch, capsys):
    row = MetricRow("drift", "Drift", "", "power", "ceiling", "", unit="%", decimals=2)
    monkeypatch.setitem(METRICS, "drift", row)
    found = report(outputs=[output(drift=0.03125, budget={"drift": 0.02}, missed=["drift"])])
    print_summary(found)
    for text in (FORMATS[name].render(Result("m", found)), capsys.readouterr().out):
        assert "Drift" in text and "3.12%" in text


def test_a_report_stored_without_checks_is_served_with_them_and_otherwise_unchanged():
    lacking = {"checks": True, "deciding": True, "verifications": {"__all__": {"checks"}}}
    stored = named_everywhere("y").model_dump_json(exclude=lacking)
    served = json.loads(with_limit_checks(stored))
    assert served.pop("checks") == [served["deciding"]]
    assert {"output": "y", "limit": 30, "held": False}.items() <= served.pop("deciding").items()
    assert served["verifications"][0].pop("checks") == []
    assert served == json.loads(stored)
    assert with_limit_checks('{"partitions": []}') == '{"partitions": []}'


def test_a_miss_by_the_interval_alone_says_so():
    unsure = output(sqnr_db=30.4, intervals={"sqnr_db": (29.98, 31)}, missed=["sqnr_db"])
    text = FORMATS["junit"].render(Result("m", report(outputs=[unsure])))
    assert "at least 30 dB, but the 95% interval, 29.98 dB to 31.0 dB, reaches past that." in text


def test_the_terminal_marks_the_group_that_missed_with_enough_digits(capsys):
    group = {"axis": 1, "channels": "4-83", "sqnr_db": 29.9991, "cosine": 1, "missed": ["sqnr_db"]}
    print_summary(report(outputs=[output(missed=["sqnr_db"], groups=[group])]))
    missed, whole, apart = (line for line in capsys.readouterr().out.splitlines() if "dB" in line)
    assert missed.startswith("Missed   logits, channels 4-83: SQNR is 29.9991 dB")
    assert "missed" not in whole and "29.9991 dB" in apart and "missed sqnr_db" in apart
