import zipfile

import numpy as np
import pytest

from quantry.engine.conformance.bundle import write_bundle
from quantry.engine.conformance.cases import random_case
from quantry.engine.jobs.conformance import conformance, replay
from quantry.errors import InputError


@pytest.mark.slow
def test_every_graph_is_counted_once_and_can_be_dumped_and_replayed(tmp_path):
    report = conformance(tmp_path, seeds=1, devices=["cpu", "reference"], dump_all=True)
    assert report.verdict == "passed"
    scores = report.devices + report.splits
    assert [score.name for score in scores] == ["cpu", "reference", "synthetic", "reference+cpu"]
    assert {score.passed + score.known for score in scores} == {report.graphs}
    assert sorted(report.bundles) == sorted(path.name for path in tmp_path.iterdir())
    assert len(report.bundles) == 4 * report.graphs
    again = replay(tmp_path / "graph5-float32-0-reference-cpu.zip")
    assert [(score.name, score.passed) for score in again.splits] == [("reference+cpu", 1)]


def test_a_replay_is_judged_by_the_golden_in_the_bundle(tmp_path):
    case = random_case(0, 1, "float32", tmp_path, ["Relu"])
    (golden,) = case.golden.values()
    golden += 1
    bundle = tmp_path / write_bundle(tmp_path, case, "cpu", [np.zeros(1)], "wrong")
    assert zipfile.ZipFile(bundle).namelist() == [
        *("case.json", "model.onnx", "inputs/0.pb", "golden/0.pb", "actual/0.pb")
    ]
    report = replay(bundle, devices=["reference"])
    assert (report.verdict, report.devices[0].name) == ("failed", "reference")


@pytest.mark.parametrize("members", [None, {}, {"case.json": '{"version": 2}'}])
def test_another_file_is_no_bundle(members, tmp_path):
    path = tmp_path / "other.zip"
    path.write_text("text")
    if members is not None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, text)
    with pytest.raises(InputError, match="not a conformance bundle"):
        replay(path)


@pytest.mark.parametrize("options", [{"seeds": 0}, {"devices": ["abacus"]}])
def test_bad_requests_are_refused(options, tmp_path):
    with pytest.raises(InputError):
        conformance(tmp_path, **options)


@pytest.mark.slow
def test_openvino_shows_no_new_fault(tmp_path):
    pytest.importorskip("openvino")
    report = conformance(tmp_path, seeds=6, devices=["cpu", "openvino"])
    assert report.verdict == "passed", report.summary
