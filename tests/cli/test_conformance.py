import json
import shutil
import zipfile

import onnx
import pytest

from tests.cli.conftest import BY_URL_IS_SLOW, names


def with_wrong_goldens(bundle, forged):
    with zipfile.ZipFile(bundle) as source, zipfile.ZipFile(forged, "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            if name.startswith("golden/"):
                tensor = onnx.TensorProto.FromString(content)
                wrong = onnx.numpy_helper.to_array(tensor) + 100
                content = onnx.numpy_helper.from_array(wrong, tensor.name).SerializeToString()
            copy.writestr(name, content)


@BY_URL_IS_SLOW
def test_bundles_are_saved_and_replay(run, either_way, tmp_path):
    options = ("--seeds", 1, "--device", "reference", "--dump-all", "--report", "r.json")
    status, printed = run("conformance", *options)
    assert status == 0 and "PASSED" in printed and "--replay" in printed, printed
    report = json.loads((tmp_path / "r.json").read_text())
    (device,) = report["devices"]
    assert (device["name"], device["passed"]) == ("reference", report["graphs"])
    assert names(tmp_path / "quantry-bundles") == sorted(report["bundles"])

    shutil.copy(tmp_path / "quantry-bundles" / report["bundles"][0], "right.zip")
    status, printed = run("conformance", "--replay", "right.zip")
    assert status == 0 and "PASSED" in printed, printed
    with_wrong_goldens("right.zip", "wrong.zip")
    options = ("--replay", "wrong.zip", "--device", "cpu", "--report", "r.json")
    status, printed = run("conformance", *options)
    assert status == 1 and "Failed on cpu" in printed, printed
    assert json.loads((tmp_path / "r.json").read_text())["devices"][0]["failed"] == 1


@pytest.mark.slow
def test_by_default_every_device_is_tested(run, either_way, tmp_path):
    status, printed = run("conformance", "--seeds", 1, "--report", "r.json")
    assert status == 0, printed
    report = json.loads((tmp_path / "r.json").read_text())
    offered = {"cpu", "reference", "bitserial"} | (set() if either_way else {"openvino"})
    assert offered <= {device["name"] for device in report["devices"]}
    assert ("quantry-bundles" in names(tmp_path)) == bool(report["bundles"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--seeds 0", "Give 1 to"),
        ("--seeds 1000000", "Give 1 to"),
        ("--device abacus", "The devices are cpu"),
        ("--replay lost.zip", "no file lost.zip"),
        ("--replay notes.txt", "not a conformance bundle"),
        ("--replay notes.txt --report notes.txt", "one of the inputs"),
        ("-o notes.txt", "is a file"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(run, tmp_path, arguments, words):
    (tmp_path / "notes.txt").write_text("notes")
    status, printed = run("conformance", *arguments.split())
    assert status == 2 and words in printed, printed
    assert names(tmp_path) == ["notes.txt"] and (tmp_path / "notes.txt").read_text() == "notes"
