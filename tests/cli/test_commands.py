"""The commands, each of which must behave alike in process and against a service."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import psutil
import pytest
from PIL import Image

from tests.cli.conftest import BY_URL_IS_SLOW, names
from tests.harness import QUANTRY, free_port, running, until


def test_a_missed_budget_exits_1_with_everything_written(run, either_way, small, tmp_path):
    status, printed = run(
        *("quantize", small.external, "--data", small.data, "--scheme", "int8", "-o", "q.onnx"),
        *("--budget", "sqnr_db=200", "--dump", "hidden", "--report", "r.json"),
    )
    assert status == 1, printed
    assert "FAILED" in printed and "missed sqnr_db" in printed
    assert names(tmp_path) == ["q.onnx", "q.onnx.data", "q.tensors.npz", "r.json"]
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "failed"
    (y,) = ort.InferenceSession("q.onnx").run(None, {"x": np.ones((1, 64), np.float32)})
    assert y.shape == (1, 16)


@BY_URL_IS_SLOW
def test_profile_then_quantize_then_compare(run, either_way, small):
    for command, words in [
        (("profile", small.model, "-o", "p.json"), "Wrote p.json"),
        (("quantize", small.model, "--scheme", "int8-static", "-o", "q.onnx"), "PASSED"),
        (("compare", small.model, "q.onnx", "--budget", "cosine=0.99"), "PASSED"),
    ]:
        reuse = ["--profile", "p.json"] if command[0] == "quantize" else []
        data = small.other_data if reuse else small.data
        status, printed = run(*command, *reuse, "--data", data)
        assert status == 0 and words in printed, printed


@BY_URL_IS_SLOW
def test_a_folder_of_images_is_a_dataset(run, either_way, tmp_path):
    text = '<ir_version: 9, opset_import: ["": 17]> g (float[1,3,8,8] x) => (float[1,3,8,8] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Relu (x) }"), "m.onnx")
    (tmp_path / "photos" / "inner").mkdir(parents=True)
    for shade in range(3):
        Image.new("RGB", (20, 10), (shade, 9, 9)).save(f"photos/inner/{shade}.png")
    recipe = {"inputs": [{"name": "x", "image": {"scale": 1 / 255}}]}
    (tmp_path / "recipe.json").write_text(json.dumps(recipe))
    options = ("--data", "photos", "--recipe", "recipe.json", "--report", "r.json")
    status, printed = run("compare", "m.onnx", "m.onnx", *options)
    assert status == 0, printed
    assert json.loads((tmp_path / "r.json").read_text())["samples"]["verdict"] == 3


def test_bad_data_exits_2_and_spares_an_earlier_result(run, either_way, small, tmp_path):
    (tmp_path / "q.onnx").write_text("earlier")
    status, printed = run("quantize", small.model, "--data", small.misfit, "-o", "q.onnx")
    assert status == 2 and "Error: " in printed and "Traceback" not in printed
    assert names(tmp_path) == ["q.onnx"] and (tmp_path / "q.onnx").read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("m.onnx --data d.npz -o m.onnx", "one of the inputs"),
        ("m.onnx --data d.npz -o link.onnx", "one of the inputs"),
        ("m.onnx --data d.npz -o weights.bin", "one of the inputs"),
        ("m.onnx --data d.npz -o q.onnx --report d.npz", "one of the inputs"),
        ("m.onnx --data d.npz -o q.onnx --recipe r.json --report r.json", "one of the inputs"),
        ("m.onnx --data d.npz -o q.onnx --report q.onnx", "two results"),
        ("m.onnx --data d.npz -o nowhere/q.onnx", "no folder"),
        ("m.onnx --data d.npz -o .", "it is a folder"),
        ("m.onnx --data lost.npz -o q.onnx", "no file lost.npz"),
        (". --data d.npz -o q.onnx", "several models"),
        ("m.onnx -o q.onnx", "needs sample data"),
        ("m.onnx --data d.npz -o q.onnx --budget sqnr=3", "The keys are sqnr_db"),
        ("m.onnx --data d.npz -o q.onnx --budget cosine=2", "budget.cosine"),
        ("m.onnx --data d.npz -o q.onnx --recipe m.onnx", "is not JSON"),
        ("m.onnx --data d.npz -o q.onnx --scheme int3", "int3"),
        ("m.onnx --data d.npz -o q.onnx --device gpu", "The devices are cpu"),
        ("m.onnx --data d.npz -o q.onnx --url localhost:8000", "not a URL"),
    ],
)
def test_bad_usage_exits_2_before_any_work(run, small, tmp_path, arguments, words):
    shutil.copy(small.external, "m.onnx")
    shutil.copy(small.external.with_name("weights.bin"), ".")
    shutil.copy(small.data, "d.npz")
    (tmp_path / "r.json").write_text("{}")
    (tmp_path / "link.onnx").symlink_to("m.onnx")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    status, printed = run("quantize", *arguments.split())
    assert status == 2 and words in printed, printed
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_no_service_exits_3(run, small, tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    status, printed = run("quantize", small.model, "--scheme", "w8", "-o", "q.onnx", "--url", url)
    assert status == 3 and "Is the service running" in printed
    assert names(tmp_path) == []


def test_a_reader_that_left_does_not_change_the_status(small):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        statuses = [
            subprocess.run([*QUANTRY, *arguments], stdout=pipe, stderr=pipe).returncode
            for arguments in (["--help"], ["inspect", small.model.with_name("lost.onnx")])
        ]
    assert statuses == [0, 2]


def test_stopping_the_command_cancels_its_job(service, client, small, tmp_path):
    command = [*QUANTRY, "profile", small.endless, "--data", small.data, "-o", tmp_path / "p"]
    with running(command, {"QUANTRY_URL": service.url}, stderr=subprocess.PIPE) as process:
        assert any(line.startswith(b"Job ") for line in process.stderr)
        process.terminate()
        assert process.wait(30) == 130
    assert next(client.jobs()).status == "canceled"
    assert names(tmp_path) == []


@pytest.mark.slow
def test_a_model_that_never_returns_does_not_outlast_sigterm(small):
    command = [*QUANTRY, "compare", small.endless, small.endless, "--data", small.data]
    with running(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        busy = psutil.Process(process.pid).cpu_times().user + 1
        until(lambda: psutil.Process(process.pid).cpu_times().user > busy)
        process.terminate()
        assert process.wait(15) == 130


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'onnx', 'celery', 'fastapi', 'httpx'}"
    script = f"import sys, quantry.cli.main; sys.exit(str({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b"set()\n"
