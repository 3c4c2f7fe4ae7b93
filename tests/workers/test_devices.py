"""Real workers with different devices, on one service."""

import subprocess
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec

import httpx
import onnxruntime as ort
import pytest

from quantry.hosting.node_packages import find_node_package
from quantry_workers.devices import find_devices
from tests.harness import QUANTRY, running, until
from tests.small_models import submit

FOR_OPENVINO = {"scheme": "int8", "target": "openvino"}


def workers(service):
    return httpx.get(f"{service.url}/v1/workers").json()["items"]


@contextmanager
def openvino_worker(service):
    with running([*QUANTRY, "worker", "--device", "openvino"], service.stores()):
        until(lambda: len(workers(service)) == 2)
        yield workers(service)[0]
    assert len(workers(service)) == 1


@pytest.mark.slow
def test_each_job_goes_to_the_worker_that_has_its_devices(service, client, small):
    (plain,) = workers(service)
    assert plain["devices"] == ["cpu", "reference", "bitserial"]
    assert plain["hardware"][0]["version"] == ort.__version__

    bound = submit(
        client, small.model, small.data, recipe=FOR_OPENVINO, devices=["cpu", "openvino"]
    )
    free = client.wait(submit(client, small.model, small.data, recipe=FOR_OPENVINO).id)
    assert (free.worker, free.devices, free.verdict) == (plain["id"], ["cpu"], "passed")
    assert client.report(free).target.simulated
    bound = client.job(bound.id)
    assert bound.status == "queued" and "quantry worker --device openvino" in bound.waiting_for

    with openvino_worker(service) as other:
        assert other["devices"] == ["openvino"]
        assert other["hardware"][0]["version"].startswith(version("openvino"))
        bound = client.job(bound.id, wait=120)
    assert (bound.worker, bound.verdict, bound.waiting_for) == (other["id"], "passed", None)
    report = client.report(bound)
    assert report.device.name == "openvino" and report.latency and not report.target.simulated
    assert [(one.device.name, one.verdict) for one in report.verifications] == [("cpu", "passed")]


@pytest.mark.slow
def test_by_default_a_job_goes_to_its_targets_device(service, client, small):
    with openvino_worker(service) as other:
        own = submit(client, small.model, small.data, recipe=FOR_OPENVINO)
        plain = submit(client, small.model, small.data)
        own, plain = (client.job(job.id, wait=120) for job in (own, plain))
    assert (own.worker, client.report(own).device.name) == (other["id"], "openvino")
    assert plain.worker != other["id"] and client.report(plain).device.name == "cpu"


@pytest.mark.slow
def test_a_plain_worker_offers_all_that_needs_no_gpu():
    optional = {"qnn": find_spec("onnxruntime_qnn"), "web": find_node_package("onnxruntime-web")}
    installed = [name for name, found in optional.items() if found]
    assert list(find_devices([])) == ["cpu", "reference", "bitserial", "openvino", *installed]


@pytest.mark.slow
def test_a_worker_whose_device_does_not_work_refuses_to_start(service):
    command = [*QUANTRY, "worker", "--device", "cpu", "--device", "cuda"]
    variables = service.stores() | {"CUDA_VISIBLE_DEVICES": "-1"}
    with running(command, variables, stderr=subprocess.PIPE, text=True) as process:
        assert process.wait(60) == 2
        complaint = process.stderr.read()
    assert "cannot offer cuda" in complaint and "CUDA" in complaint and "Traceback" not in complaint
    assert len(workers(service)) == 1
