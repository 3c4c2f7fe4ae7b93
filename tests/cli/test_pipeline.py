import json
import shutil
from xml.etree import ElementTree

import pytest

from quantry.cli.pipeline_options import CommandFiles, PipelineOptions
from tests.cli.conftest import BY_URL_IS_SLOW, names
from tests.example_reports import report

FORMS = ("--junit", "j.xml", "--markdown", "s.md", "--html", "p.html")


def faults(tag):
    cases = ElementTree.parse("j.xml").iter("testcase")
    return [case.get("name") for case in cases if case.find(tag) is not None]


@BY_URL_IS_SLOW
def test_a_regression_exits_1_and_is_named_everywhere(run, either_way, small, tmp_path):
    common = ("quantize", small.model, "--data", small.data, "-o", "q.onnx", *FORMS)
    assert run(*common, "--scheme", "w8", "--report", "w8.json")[0] == 0
    assert faults("failure") == []
    worse = (*common, "--scheme", "w4", "--budget", "sqnr_db=5", "--baseline", "w8.json")
    status, printed = run(*worse, "--tolerance", "speedup=1")
    assert status == 1 and "REGRESSED: " in printed, printed
    assert faults("failure") == ["accuracy: SQNR of 'y'"]
    for text in (printed, (tmp_path / "s.md").read_text(), (tmp_path / "p.html").read_text()):
        assert "Worse than the baseline in accuracy" in text
    assert run(*worse, "--tolerance", "speedup=1,sqnr_db=40")[0] == 0


def test_a_failed_verdict_is_written(run, small, tmp_path):
    options = ("--data", small.data, "--budget", "sqnr_db=201", "--name", "nightly", *FORMS)
    assert run("compare", small.model, small.model, *options)[0] == 1
    assert faults("failure") == ["verdict", "sqnr_db of y"]
    assert "`nightly` failed" in (tmp_path / "s.md").read_text()


def test_an_error_replaces_an_earlier_pass(run, either_way, small, tmp_path):
    for name in FORMS[1::2]:
        (tmp_path / name).write_text("passed")
    status, _ = run("quantize", small.model, "--data", small.misfit, "-o", "q.onnx", *FORMS)
    assert status == 2 and faults("error") == ["verdict"]
    assert names(tmp_path) == ["j.xml", "p.html", "s.md"]
    assert all("shape_mismatch" in (tmp_path / name).read_text() for name in FORMS[1::2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--junit m.onnx --budget wrong", "one of the inputs"),
        ("--html weights.bin", "one of the inputs"),
        ("--markdown q.onnx.data", "two results"),
        ("--junit a --html a", "two results"),
        ("--html nowhere/a", "no folder"),
        ("--baseline b.json --report b.json", "one of the inputs"),
        ("--baseline lost.json", "Cannot read lost.json"),
        ("--baseline m.onnx", "is not JSON"),
        ("--baseline recipe.json", "not the report of a quantize or compare job"),
        ("--baseline cut.json", "`recipe`"),
        ("--baseline b.json --tolerance size=-1", "`size`"),
        ("--baseline b.json --tolerance bytes=1", "The keys are sqnr_db"),
        ("--tolerance size=1", "needs a --baseline"),
    ],
)
def test_bad_usage_exits_2_before_any_work(run, small, tmp_path, options, words):
    shutil.copy(small.external, "m.onnx")
    shutil.copy(small.external.with_name("weights.bin"), ".")
    (tmp_path / "b.json").write_text(report().model_dump_json())
    (tmp_path / "cut.json").write_text(report().model_dump_json(exclude={"recipe"}))
    (tmp_path / "recipe.json").write_text(json.dumps({"scheme": "w8"}))
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    status, printed = run("quantize", "m.onnx", "--scheme", "w8", "-o", "q.onnx", *options.split())
    assert status == 2 and printed.startswith("Error: ") and words in printed, printed
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("error", "code"), [(KeyboardInterrupt(), "interrupted"), (KeyError("x"), "internal_error")]
)
def test_any_other_ending_is_written_too(tmp_path, error, code):
    def work():
        raise error

    with pytest.raises(type(error)):
        PipelineOptions(markdown=tmp_path / "s.md").run("m", CommandFiles([], [], []), work)
    assert f"`{code}`" in (tmp_path / "s.md").read_text()
