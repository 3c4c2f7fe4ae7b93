"""What goes wrong on the way to a service, and is said at once."""

import os
import subprocess

import httpx
import numpy as np
import pytest

import quantry
from tests.harness import QUANTRY


def test_a_file_that_the_storage_lost_is_named_and_then_sent_again(
    service, client, small, tmp_path
):
    samples = np.random.default_rng(41).normal(size=(32, 64)).astype(np.float32)
    model, data = client.upload("model", small.model), client.upload("dataset", samples)
    (service.data / "storage" / "default" / "blobs" / data.sha256).unlink()
    request = {"model": model.id, "dataset": data.id, "recipe": quantry.Recipe(scheme="int8")}
    job = client.wait(client.submit(request).id)
    assert (job.error.code, job.attempt, job.recipe) == ("file_missing", 1, {"scheme": "int8"})

    assert client.upload("dataset", samples) == data
    job = client.wait(client.submit(request).id)
    (service.data / "storage" / "default" / "jobs" / job.id / "1" / "model.onnx").unlink()
    with pytest.raises(quantry.NotFoundError, match="`reuse` false"):
        client.download_model(job, tmp_path / "lost.onnx")


def test_what_cannot_be_sent_is_refused_without_retries(client):
    for call in (
        lambda: client.job(""),
        lambda: client.delete_job(".."),
        lambda: client.submit({"kind": "conformance"}, idempotency_key="key\n"),
        lambda: client.submit({"model": object()}),
    ):
        with pytest.raises(quantry.InputError):
            call()
    assert list(client.jobs(name=os.fsdecode(b"\xff"))) == []


def test_a_file_past_the_limit_is_not_sent():
    def answer(request):
        assert request.method == "GET"
        return httpx.Response(200, json={"items": [], "limits": {"upload_bytes": 1000}})

    client = quantry.Client("http://127.0.0.1", transport=httpx.MockTransport(answer))
    with pytest.raises(quantry.InputError, match="at most 1,000"):
        client.upload("dataset", np.zeros((64, 8192), np.float32))


def test_a_reader_that_leaves_early_does_not_change_the_exit_status(service, small, tmp_path):
    command = [*QUANTRY, "quantize", small.model, "--scheme", "w8", "-o", tmp_path / "out.onnx"]
    gone, pipe = os.pipe()
    os.close(gone)
    with os.fdopen(pipe, "w") as pipe:
        done = subprocess.run([*command, "--url", service.url], stdout=pipe, stderr=pipe)
    assert done.returncode == 0 and (tmp_path / "out.onnx").exists()
