"""`--strict`, and guesses that are turned off, reach the engine by every way."""

import json

import pytest

import quantry
from quantry.cli.options import build_recipe
from tests.cli.conftest import BY_URL_IS_SLOW, names


def test_the_flag_sets_strict_and_its_absence_leaves_the_files(tmp_path):
    (tmp_path / "r.json").write_text('{"strict": true}')
    assert build_recipe(None, strict=True).strict
    assert build_recipe(tmp_path / "r.json", strict=False).strict


def test_strict_without_samples_is_refused_and_not_passed_as_unverified(run, small, tmp_path):
    status, printed = run("quantize", small.model, "-o", "q.onnx", "--scheme", "w8", "--strict")
    assert status == 2 and "strict verdict" in printed and names(tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["quantize", "compare"])
def test_a_limit_inside_the_interval_passes_only_without_strict(run, either_way, small, command):
    files = {"data": small.data, "evaluation": small.other_data}
    (found,) = quantry.quantize(small.model, "w8.onnx", **files, recipe={"scheme": "w8"}).outputs
    limit = (found.intervals["sqnr_db"][0] + found.sqnr_db) / 2
    arguments = {
        "quantize": ("-o", "q.onnx", "--scheme", "w8", "--data", small.data, "--eval"),
        "compare": ("w8.onnx", "--data"),
    }[command]
    arguments = (command, small.model, *arguments, small.other_data, "--budget", f"sqnr_db={limit}")
    assert run(*arguments)[0] == 0
    status, printed = run(*arguments, "--strict")
    assert status == 1 and "reaches past" in printed, printed


@BY_URL_IS_SLOW
def test_a_null_that_turns_a_guess_off_is_not_lost(run, either_way, small, tmp_path):
    rule = {"name": "y", "mask": None, "class_axis": None}
    (tmp_path / "r.json").write_text(json.dumps({"outputs": [rule]}))
    options = ("--data", small.data, "--recipe", "r.json", "--budget", "cosine=0.5")
    status, printed = run("compare", small.model, small.model, *options, "--report", "out.json")
    assert status == 0, printed
    (kept,) = json.loads((tmp_path / "out.json").read_text())["recipe"]["outputs"]
    assert kept["mask"] is False and kept["class_axis"] is False
