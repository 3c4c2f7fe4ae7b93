from quantry.catalog.metrics import BUDGET_METRICS, OUTPUT_METRICS
from quantry.schemas.limit_checks import derive_checks
from quantry.schemas.measurements import ChannelGroup, OutputMetrics
from quantry.schemas.outputs import Budget


def test_the_schemas_have_a_field_for_each_row():
    assert list(Budget.model_fields) == list(BUDGET_METRICS)
    assert list(OutputMetrics.model_fields)[: len(OUTPUT_METRICS) + 1] == ["name", *OUTPUT_METRICS]


def test_the_nearest_limit_decides_a_pass():
    budget = {"sqnr_db": 25, "agreement": 0.99}
    output = OutputMetrics(name="y", sqnr_db=40, agreement=0.991, budget=budget)
    assert [check.metric for check in derive_checks([output])] == ["agreement", "sqnr_db"]


def test_a_group_that_misses_decides_and_its_output_holds():
    group = ChannelGroup(axis=1, channels="4-9", sqnr_db=12, cosine=0.9, missed=["sqnr_db"])
    output = OutputMetrics(
        name="y", sqnr_db=64.8, budget={"sqnr_db": 40}, missed=["sqnr_db"], groups=[group]
    )
    found = [(check.channels, check.value, check.held) for check in derive_checks([output])]
    assert found == [("4-9", 12, False), (None, 64.8, True)]


def test_a_broken_output_comes_before_any_other_miss():
    poor = OutputMetrics(name="a", sqnr_db=-20, budget={"sqnr_db": 25}, missed=["sqnr_db"])
    broken = OutputMetrics(name="b", missed=["shape"])
    assert [check.metric for check in derive_checks([poor, broken])] == ["shape", "sqnr_db"]
