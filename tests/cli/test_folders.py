"""A model's folder and raw data, on the command line, in this process and on a service."""

import json
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import quantry
from tests.cli.conftest import names
from tests.engine.tasks import folders
from tests.engine.tasks.folders import sentences


@pytest.fixture
def texts(run):
    Path("texts.txt").write_text("\n".join(sentences(120)))


def test_a_folder_of_several_parts_is_replaced(run, either_way, texts):
    folders.translator(Path("model"))
    Path("recipe.yaml").write_text("scheme: w8  # quick\nbudget:\n  wer: 5e-1\n")
    options = ("--data", "texts.txt", "--recipe", "recipe.yaml", "--report", "r.json")
    forms = ("--html", "r.html", "--markdown", "r.md")
    status, printed = run("quantize", "model", *options, *forms, "-o", "out")
    assert status == 0, printed
    left_out = ["decoder_model.onnx", "decoder_with_past_model.onnx"]
    assert names(Path("out")) == [name for name in names(Path("model")) if name not in left_out]
    task = json.loads(Path("r.json").read_text())["task"]
    assert [part["name"] for part in task["parts"] if not part["role"]] == left_out
    assert task["metrics"]["wer"]["limit"] == 0.5
    for shown in (printed, Path("r.html").read_text(), Path("r.md").read_text()):
        assert "Word error rate" in shown
        assert task["examples"][0]["answer"] in shown


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_an_archive_of_a_folder_gives_a_zip_of_one(run, texts, form):
    folders.embedder(Path("model"))
    archive = shutil.make_archive("model", form, base_dir="model")
    assert run("quantize", archive, "--data", "texts.txt", "--scheme", "w8", "-o", "q.zip")[0] == 0
    assert "onnx/model.onnx" in zipfile.ZipFile("q.zip").namelist()


def test_a_zip_with_tensors_gives_one_file_as_it_always_did(run):
    folders.classifier(Path("model"))
    ids = np.random.default_rng(0).integers(4, 99, (60, 8))
    np.savez("d.npz", input_ids=ids, attention_mask=0 * ids + 1)
    archive = shutil.make_archive("model", "zip", base_dir="model")
    report = quantry.quantize(archive, "out", data="d.npz", recipe={"scheme": "w8"})
    assert report.task is None
    onnx.checker.check_model("out")


@pytest.mark.parametrize("output", ["model", "model/quantized", ".", "texts.txt", "out.onnx"])
def test_an_output_that_would_do_harm_is_refused(run, texts, output):
    before = names(folders.translator(Path("model")))
    status, printed = run("quantize", "model", "--data", "texts.txt", "-o", output)
    assert (status, "bad_output_path" in printed, names(Path("model"))) == (2, True, before)


def test_inspect_says_what_it_recognised_and_its_command_works(run, texts):
    folders.embedder(Path("my model"))
    status, printed = run("inspect", "my model")
    assert status == 0
    assert "The task is embedding" in printed
    assert "`mean` pooling" in printed
    assert run(*shlex.split(printed.splitlines()[-1])[1:])[0] == 0


def test_a_baseline_holds_the_tasks_figures(run, texts):
    folders.embedder(Path("model"))
    job = ("quantize", "model", "--data", "texts.txt", "-o", "out", "--budget", "cosine=0.5")
    assert run(*job, "--scheme", "w8", "--report", "old.json")[0] == 0
    status, printed = run(*job, "--scheme", "w4", "--baseline", "old.json")
    assert status == 1
    assert "Recall of 'embedding'" in printed


def test_a_check_that_refuses_gets_more_accurate_models(run, either_way, small):
    Path("check.py").write_text(
        "import os, sys\nsize = os.path.getsize(sys.argv[1])\n"
        "print(size, file=open('sizes', 'a'))\nsys.exit(size <= int(open('sizes').readline()))"
    )
    job = ("quantize", small.model, "--data", small.data, "--goal", "size", "-o", "my result.onnx")
    check = ("--check", f'{sys.executable} check.py "{{model}}"', "--budget", "sqnr_db=12")
    status, printed = run(*job, *check, "--report", "r.json")
    report = json.loads(Path("r.json").read_text())
    assert status == 0, printed
    assert [one["passed"] for one in report["check"]["tries"]] == [False, True]
    assert "saw its data" in report["summary"]
    assert str(Path("my result.onnx").stat().st_size) == Path("sizes").read_text().split()[-1]


def test_a_check_that_never_accepts_fails_the_job(small, tmp_path):
    def check(path):
        assert not path.exists()

    job = {"data": small.data, "recipe": {"scheme": "int8"}}
    report = quantry.quantize(small.model, tmp_path / "q.onnx", check=check, **job)
    assert (report.verdict, report.check.passed) == ("failed", False)
    for unusable in (lambda path: 0.93, "true", "no-such-program {model}"):
        with pytest.raises(quantry.InputError) as refusal:
            quantry.quantize(small.model, tmp_path / "q.onnx", check=unusable, **job)
        assert refusal.value.code == "invalid_check"
