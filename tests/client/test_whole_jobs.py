"""The client against a real service."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

import quantry
from quantry import Client
from tests.harness import QUANTRY, free_port, running
from tests.small_models import build

INT8 = {"scheme": "int8"}


class Forgetful(httpx.HTTPTransport):
    """Loses the answer to every other request, after the service has acted on it."""

    lose = False

    def handle_request(self, request):
        response = super().handle_request(request)
        self.lose = not self.lose
        if self.lose:
            response.read()
            raise httpx.ReadError("lost")
        return response


def samples(seed):
    return np.random.default_rng(seed).normal(size=(48, 64)).astype(np.float32)


def test_lost_answers_make_one_job_from_things_in_memory(service, tmp_path):
    with Client(service.url, transport=Forgetful()) as client:
        report = client.quantize(
            build(), tmp_path / "q.onnx", data=samples(10), recipe=INT8, name="N", tags="forgetful"
        )
        assert report.verdict == "passed"
        assert report.size.bytes == (tmp_path / "q.onnx").stat().st_size
        (job,) = client.jobs(tag="forgetful")
        assert (job.name, job.upload_names["dataset"]) == ("N", "dataset.npz")
        client.delete_job(job.id)
    with Client(service.url) as client, pytest.raises(quantry.NotFoundError) as raised:
        client.delete_job(job.id)
    assert raised.value.status == 404 and raised.value.request_id


def test_what_the_project_has_is_not_sent_again(client, small, tmp_path):
    def stages(kind, source):
        seen = []
        stored = client.upload(kind, source, progress=lambda *step: seen.append(step))
        return stored, seen

    (tmp_path / "folder").mkdir()
    np.save(tmp_path / "folder" / "x.npy", samples(11))
    shutil.copy(small.external, tmp_path / "m.onnx")
    weights = small.external.with_name("weights.bin").read_bytes()
    (tmp_path / "weights.bin").write_bytes(weights + b"never seen before")
    for kind, source in [
        ("dataset", {"x": samples(12)}),
        ("dataset", tmp_path / "folder"),
        ("model", tmp_path / "m.onnx"),
    ]:
        first, sent = stages(kind, source)
        assert [(stage.split()[0], share) for stage, share in sent] == [
            ("upload", 0),
            ("upload", 1),
        ]
        for file in filter(os.path.isfile, tmp_path.rglob("*")):
            os.utime(file, (4e8, 4e8))
            file.chmod(0o600)
        second, skipped = stages(kind, source)
        assert second.id == first.id and [stage.split()[0] for stage, _ in skipped] == ["skip"]
    assert client.upload("model", tmp_path / "m.onnx", name="renamed").name == "renamed"


def test_lists_follow_their_cursors(client, small):
    made = [client.upload("dataset", small.misfit, name=f"copy {n}").id for n in range(51)]
    assert [upload.id for upload in client.uploads("dataset")][:51] == made[::-1]


@pytest.mark.slow
def test_a_job_outlasts_restarts_of_the_service_at_each_step(small, tmp_path):
    port, restarts, jobs = free_port(), [], []
    command = [*QUANTRY, "serve", "--port", str(port), "--data", tmp_path / "state"]
    variables = {"QUANTRY_DEVICES": "cpu", "QUANTRY_CACHE_DIR": str(tmp_path / "cache")}
    with ExitStack() as stack:
        servers = [stack.enter_context(running(command, variables, stdout=subprocess.PIPE))]
        assert b"serving at" in servers[0].stdout.readline()

        def restart(stage, share=None):
            """Returns while the service is still down."""
            step = stage.split()[0]
            if step in ("upload", "accepted", "download") and step not in restarts:
                restarts.append(step)
                servers[-1].send_signal(signal.SIGTERM)
                servers[-1].wait(120)
                servers.append(stack.enter_context(running(command, variables)))

        client = stack.enter_context(Client(f"http://127.0.0.1:{port}", retry_seconds=300))
        report = client.quantize(
            small.external,
            tmp_path / "q.onnx",
            data=small.data,
            recipe=INT8,
            progress=restart,
            on_job=lambda job: (jobs.append(job.id), restart("accepted")),
        )
        assert (report.verdict, restarts) == ("passed", ["upload", "accepted", "download"])
        assert [job.id for job in client.jobs()] * 2 == jobs
    assert quantry.Session(tmp_path / "q.onnx").run({"x": samples(0)})[0].shape == (48, 16)
