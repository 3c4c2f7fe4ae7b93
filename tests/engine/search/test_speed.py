"""How measured speed steers the search. Every speed here is scripted."""

from dataclasses import replace

import onnx_ir as ir
import pytest

from quantry.catalog.forms import BLOCK_FORMS, INTEGER_FORMS
from quantry.engine.compute.clock import current_clock
from quantry.engine.evaluation import device_runner
from quantry.engine.search import costs, search, trials
from quantry.schemas.measurements import Latency
from tests.engine.runs import images, language_model, quantize, residual_network, sentences

NETWORKS = [(residual_network, images), (language_model, sentences)]
QUICK_FORMS = (*INTEGER_FORMS, *BLOCK_FORMS)
INTEGER_OPERATORS = {"QuantizeLinear", "DynamicQuantizeLinear", "MatMulNBits"}


def script(monkeypatch, speedup):
    """`speedup` is given a candidate's operators, and whether it is being timed again."""

    def benchmark(runner, paths, seconds, opened=None):
        operators = ({node.op_type for node in ir.load(path).graph} for path in paths)
        speedups = [speedup(used, opened is None) for used in operators]
        return [Latency(float_ms=1, ms=1 / one, speedup=one, threads=1) for one in speedups]

    monkeypatch.setattr(device_runner.DeviceRunner, "benchmark", benchmark)


@pytest.mark.parametrize(("network", "samples"), NETWORKS)
def test_integers_are_chosen_where_they_are_faster(tmp_path, monkeypatch, network, samples):
    script(monkeypatch, lambda used, _: 2.0 if used & INTEGER_OPERATORS else 1.0)
    report = quantize(tmp_path, network(), samples()).report
    assert (report.verdict, report.latency.speedup) == ("passed", 2.0)


@pytest.mark.parametrize(("network", "samples"), NETWORKS)
def test_where_integers_are_slower_the_weights_are_only_stored_small(
    tmp_path, monkeypatch, network, samples
):
    script(monkeypatch, lambda used, _: 0.5 if used & INTEGER_OPERATORS else 1.0)
    result = quantize(tmp_path, network(), samples())
    assert (result.report.verdict, result.report.latency.speedup) == ("passed", 1.0)
    assert result.report.size.ratio > 1.8
    assert "no_integer_gain" in result.codes


def test_integers_that_meet_the_budget_without_a_margin_are_not_called_slow(tmp_path, monkeypatch):
    script(monkeypatch, lambda used, _: 2.0 if used & INTEGER_OPERATORS else 1.0)
    in_float = property(lambda one: set(one.prediction.mix.values()).isdisjoint(QUICK_FORMS))
    monkeypatch.setattr(trials.Trial, "passes", in_float)
    report = quantize(tmp_path, language_model(), sentences()).report
    (warning,) = (one for one in report.warnings if one.code == "no_integer_gain")
    assert "too narrowly" in warning.message


def test_a_gain_that_the_second_timing_takes_back_does_not_fail_the_job(tmp_path, monkeypatch):
    script(monkeypatch, lambda _, again: 0.5 if again else 1.5)
    result = quantize(tmp_path, language_model(), sentences())
    assert result.report.verdict == "passed"
    assert {layer.form for layer in result.report.layers} <= {
        *("float", "w8-folded", "fp16-folded", "int8-rows")
    }


@pytest.mark.parametrize(("network", "samples"), NETWORKS)
def test_every_form_of_every_layer_is_really_timed(tmp_path, monkeypatch, network, samples):
    """The search then goes by the estimates, so that only the timing's shape is tested."""
    current_clock.set(replace(current_clock.get(), times_kernels=True))
    timed = []

    def measure(planner, *rest):
        found = costs.measure_times(planner, *rest)
        timed.extend((forms, found[layer]) for layer, forms in planner.options.items())
        return costs.estimate_times(planner)

    monkeypatch.setattr(search, "measure_times", measure)
    quantize(tmp_path, network(), samples())
    assert len(timed) == 4
    assert all(times.forms[form] > 0 for forms, times in timed for form in forms)
