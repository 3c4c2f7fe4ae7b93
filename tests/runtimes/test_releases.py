"""The report's `requires`, and the recipe's `runtime_version`, against real old wheels."""

import numpy as np
import onnx_ir as ir
import pytest

from quantry.catalog.forms import BLOCK_FORMS, FORMS
from quantry.catalog.runtimes import OLDEST, RELEASES, number
from quantry.engine.devices.cpu import CpuSession
from quantry.errors import InputError
from quantry.schemas.recipe import Recipe
from tests.engine.graphs import build
from tests.engine.llamas import llama, texts
from tests.engine.runs import (
    draws,
    images,
    language_model,
    perceptron,
    quantize,
    residual_network,
    sentences,
    sqnr,
    weight,
)
from tests.runtimes.wheels import ask

_RUN = """
import json, sys, numpy, onnxruntime
onnxruntime.set_default_logger_severity(4)
try:
    session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
    print(json.dumps(session.run(None, dict(numpy.load(sys.argv[2])))[0].tolist()))
except Exception as error:
    print(json.dumps(str(error)))
"""
NETWORKS = {
    "convolutions": (residual_network, images),
    "attention": (language_model, sentences),
    "norms": (llama, texts),
}


def runs_in(version, result, feed):
    """Whether that release loads the result, and computes what this one does."""
    np.savez(data := result.path.with_name("feed.npz"), **feed)
    found = ask(version, _RUN, result.path, data)
    return not isinstance(found, str) and sqnr(CpuSession(result.path).run(feed)[:1], [found]) > 28


def before(version):
    return max((one for one in RELEASES if number(one) < number(version)), key=number)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.16", "1.18", "1.20"])
@pytest.mark.parametrize("network", NETWORKS)
def test_a_result_for_a_release_runs_in_it(tmp_path, network, version):
    model, data = NETWORKS[network]
    result = quantize(tmp_path, model(), data(), scheme="int8", runtime_version=version)
    assert result.report.verdict == "passed"
    assert number(result.report.requires.onnxruntime) <= number(version)
    assert runs_in(version, result, data(seed=1)[0])


@pytest.mark.slow
@pytest.mark.parametrize("form", [name for name in FORMS if name != "fp8"])
def test_each_form_runs_in_the_release_that_the_report_names_and_in_none_before(tmp_path, form):
    rules = [{"op": "MatMul", "form": form}, {"op": "Gather", "form": form}]
    result = quantize(tmp_path, llama(blocks=1), texts(24), scheme="int8", rules=rules)
    needed, feed = result.report.requires.onnxruntime, texts(seed=1)[0]
    assert needed == FORMS[form].least_runtime
    assert runs_in(needed, result, feed)
    # The release before that one loads 4 or 8 bits too, but multiplies them slowly.
    if needed != OLDEST and not (form in BLOCK_FORMS and form != "w2"):
        assert not runs_in(before(needed), result, feed)


def test_a_convolutional_network_needs_only_the_oldest_release(tmp_path):
    result = quantize(tmp_path, residual_network(), images(), scheme="int8")
    requires = result.report.requires
    assert (requires.onnxruntime, requires.opset, requires.ir_version) == ("1.16", 19, 9)
    assert (result.model.opset_imports[""], result.model.ir_version) == (19, 9)


def test_auto_asks_for_no_newer_release_for_the_sake_of_a_small_head(tmp_path):
    report = quantize(tmp_path, residual_network(), images(), budget={"sqnr_db": 30}).report
    assert not {form for one in report.search.candidates for form in one.forms} & {"w8", "w6"}
    assert report.requires.onnxruntime == "1.16"


def test_attention_is_fused_only_for_a_release_that_has_it(tmp_path):
    old = quantize(tmp_path, language_model(), sentences(), scheme="int8", runtime_version="1.22.1")
    new = quantize(tmp_path, language_model(), sentences(), scheme="int8", runtime_version="1.23")
    assert (old.report.requires.onnxruntime, old.nodes("Attention")) == ("1.16", [])
    assert new.report.requires.onnxruntime == "1.23" and "Attention" in new.report.requires.reason


def test_a_newer_upload_is_lowered_or_else_refused_with_the_operator(tmp_path):
    def result(call):
        text = f"(float[1, 64] x) => (float[1, 64] y) {{ a = MatMul (x, w) y = {call} (a) }}"
        model = build(text, opset=24, w=weight(64, 64))
        return quantize(tmp_path, model, draws(1, 64), scheme="int8", runtime_version="1.16")

    lowered = result("Gelu")
    assert lowered.report.verdict == "passed" and ir.load(lowered.path).opset_imports[""] == 19
    with pytest.raises(InputError, match="Swish") as raised:
        result("Swish")
    assert raised.value.code == "runtime_too_old"


def test_a_scheme_that_the_release_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot run scheme w4 in ONNX Runtime 1\.16"):
        quantize(tmp_path, perceptron(64, 64), scheme="w4", runtime_version="1.16")


@pytest.mark.parametrize(
    ("given", "meant"), [(1.2, "1.20"), (1.18, "1.18"), (" v1.18.1 ", "1.18"), ("9.0", "1.32")]
)
def test_a_version_is_read_as_users_write_it(given, meant):
    assert Recipe(runtime_version=given).target_row.runtime == meant


@pytest.mark.parametrize("given", ["1.15", "1.2", "latest", "1,18", 1, ""])
def test_what_is_no_known_version_is_refused(given):
    with pytest.raises(ValueError, match="runtime_version"):
        Recipe(runtime_version=given)
