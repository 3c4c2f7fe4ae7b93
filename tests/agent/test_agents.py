"""Real agents and workers, around a real service."""

import signal
import subprocess
import sys

import httpx
import onnxruntime as ort
import pytest
from redis import Redis

from quantry.store.keys import Keys
from quantry.store.records import CONNECTION_OPTIONS
from tests.chaos.cluster import PATIENCE_SECONDS, cluster_in
from tests.fixes.cases import covers
from tests.harness import QUANTRY, until
from tests.runtimes import wheels
from tests.runtimes.arm import arm_python

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    variables = {"QUANTRY_DEVICE_WAIT_SECONDS": "12"}
    with cluster_in(tmp_path_factory.mktemp("agents"), **variables) as cluster:
        cluster.keys = Keys(
            Redis.from_url(cluster.variables["QUANTRY_REDIS_URL"], **CONNECTION_OPTIONS)
        )
        cluster.http.headers["Authorization"] = f"Bearer {cluster.keys.create('lab')[1]}"
        cluster.url = cluster.apis[0].url
        (cluster.folder / "agent.pyz").write_bytes(httpx.get(f"{cluster.url}/agent.pyz").content)
        yield cluster


def start_agent(cluster, name, python=None, variables=None):
    program = [*python, cluster.folder / "agent.pyz"] if python else [*QUANTRY, "agent"]
    key = cluster.keys.create("lab", agent=name)[1]
    command = [*program, "--url", cluster.url, "--name", name]
    agent = cluster.add(name, command, {"QUANTRY_API_KEY": key} | (variables or {}))
    until(lambda: name in agents(cluster) or agent.process.poll(), PATIENCE_SECONDS)
    assert name in agents(cluster), agent.log()
    return agent


def agents(cluster):
    return {one["name"]: one for one in cluster.call("GET", "agents").json()["items"]}


def report_of(cluster, id):
    job = cluster.ended(id)
    assert job["status"] == "succeeded", job["error"]
    return cluster.call("GET", f"jobs/{id}/report").json()


def test_a_job_is_verified_on_arm_and_on_an_old_runtime_and_survives_a_killed_agent(cluster, small):
    start_agent(cluster, "pi", *arm_python())
    old = start_agent(cluster, "old", [sys.executable], wheels.environment("1.18"))
    request = cluster.request(small.model, small.data) | {"devices": ["agent:old", "agent:pi"]}
    id = cluster.submit(request | {"recipe": {"scheme": "int8", "target": "arm"}})
    until(lambda: cluster.job(id)["stage"] == "verify", PATIENCE_SECONDS)
    with old.down():
        assert cluster.job(id)["status"] == "running"
    report = report_of(cluster, id)
    (other,) = report["verifications"]
    assert (report["verdict"], other["verdict"], cluster.job(id)["attempt"]) == (
        "passed",
        "passed",
        1,
    )
    assert (report["device"]["name"], report["device"]["architecture"]) == ("agent:pi", "aarch64")
    assert "asimddp" in report["device"]["flags"] and not report["target"]["simulated"]
    assert (other["device"]["name"], other["device"]["version"]) == ("agent:old", "1.18.0")
    assert report["recipe"]["runtime_version"] == "1.18"
    assert report["kernels"]["verdict"] == other["kernels"]["verdict"] == "passed"
    assert report["latency"]["ms"] > 5 * other["latency"]["ms"] > 0  # QEMU is that much slower
    assert not list((cluster.folder / "storage").glob("*/jobs/*/calls/*/*"))


def test_a_search_is_timed_on_the_agent_and_never_answered_from_an_earlier_result(cluster, small):
    start_agent(cluster, "laptop")
    assert agents(cluster)["laptop"]["hardware"]["version"] == ort.__version__
    request = cluster.request(small.model, small.data, "auto")
    request |= {"devices": ["agent:laptop"], "reuse": True}
    report = report_of(cluster, cluster.submit(request))
    assert report["device"]["name"] == "agent:laptop" and report["latency"]
    assert any(one["speedup"] for one in report["search"]["candidates"])
    assert cluster.ended(cluster.submit(request))["reused_from"] is None


def test_an_agent_that_stays_away_fails_its_job_and_nothing_is_lost(cluster, small):
    agent = start_agent(cluster, "flaky")
    request = cluster.request(small.model, small.other_data) | {"devices": ["cpu", "agent:flaky"]}
    id = cluster.submit(request := request | {"reuse": True})
    until(lambda: cluster.job(id)["progress"] > 0.02, PATIENCE_SECONDS)
    with agent.down():
        until(lambda: cluster.job(id)["stage"] == "waiting up to 12 s for agent:flaky")
        error = cluster.ended(id)["error"]
        assert error["code"] == "device_lost" and "agent:flaky" in error["message"]
        assert not agents(cluster)["flaky"]["online"]
    assert list((cluster.folder / "storage" / "lab" / "jobs" / id / "checkpoints").iterdir())
    assert report_of(cluster, cluster.submit(request))["verdict"] == "passed"


def test_an_agents_key_can_do_nothing_else_and_agents_stay_in_their_project(cluster, small):
    start_agent(cluster, "mine")
    own, stranger = cluster.keys.create("lab", agent="mine")[1], cluster.keys.create("other")[1]
    reader = cluster.keys.create("lab", read_only=True)[1]

    def call(key, method, route, **options):
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.request(method, f"{cluster.url}/v1/{route}", headers=headers, **options)

    refused = ["GET jobs", "GET models", "GET agents", "POST jobs", "GET webhook-secret"]
    for request in (*refused, "DELETE agents/mine", "POST agents/pi", "POST agents/mine2/calls"):
        assert call(own, *request.split()).json()["code"] == "agent_only"
    files = f"agents/mine/calls/job_1.1/files/{'0' * 64}"
    assert call(own, "GET", files).json()["code"] == "call_gone"
    assert call(reader, "POST", "agents/mine/calls").json()["code"] == "read_only"
    assert call(stranger, "GET", "agents").json()["items"] == []
    model = call(stranger, "POST", "models", content=small.model.read_bytes()).json()["id"]
    request = {"model": model, "recipe": {"scheme": "w4"}, "devices": ["agent:mine"]}
    assert call(stranger, "POST", "jobs", json=request).json()["code"] == "unknown_agent"


@covers("Start it first, with `quantry agent`")
def test_a_job_for_an_unknown_agent_is_taken_once_that_has_started(cluster, small, words):
    request = cluster.request(small.model, small.data) | {"devices": ["agent:late"]}
    assert words in cluster.http.post(f"{cluster.url}/v1/jobs", json=request).json()["detail"]
    start_agent(cluster, "late")
    assert report_of(cluster, cluster.submit(request))["device"]["name"] == "agent:late"


def test_a_second_agent_of_one_name_ends_the_first(cluster):
    first = start_agent(cluster, "twin")
    second = cluster.add("second twin", first.command, first.variables)
    assert first.process.wait(60) == 2 and "Another agent has started" in first.log()
    second.process.send_signal(signal.SIGTERM)
    assert second.process.wait(60) == 0
    cluster.call("DELETE", "agents/twin")
    assert "twin" not in agents(cluster)


def test_an_agent_with_a_wrong_key_says_so_and_ends(cluster):
    command = [sys.executable, cluster.folder / "agent.pyz", "--url", cluster.url, "--name", "x"]
    done = subprocess.run(command, env={"QUANTRY_API_KEY": "no"}, capture_output=True, text=True)
    assert done.returncode and "[unauthorized]" in done.stderr and "Traceback" not in done.stderr


def test_jobs_are_verified_on_the_devices_of_different_workers(cluster, small):
    pytest.importorskip("onnxruntime_qnn")
    for device in ("openvino", "qnn"):
        cluster.add(device, [*QUANTRY, "worker", "--device", device], cluster.variables)
    until(lambda: len(cluster.call("GET", "workers").json()["items"]) == 3, PATIENCE_SECONDS)
    request = cluster.request(small.model, small.data) | {"devices": ["openvino", "qnn"]}
    id = cluster.submit(request | {"recipe": {"scheme": "int8", "target": "qnn"}})
    report = report_of(cluster, id)
    assert (report["device"]["name"], report["offload"]["share"]) == ("qnn", 1)
    assert [(one["device"]["name"], one["verdict"]) for one in report["verifications"]] == [
        ("openvino", "passed")
    ]
    assert f"{id}: serving its calls to qnn" in (cluster.folder / "qnn" / "log").read_text()
