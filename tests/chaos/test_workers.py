"""A worker that runs bad models beside good ones, and one that is told to stop."""

import os
import platform

import pytest

from tests.chaos.cluster import PATIENCE_SECONDS, cluster_in
from tests.harness import gone, until

pytestmark = pytest.mark.slow

MEMORY = 900_000_000


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """No worker yet, and leases so long that only a hand-back frees a job."""
    folder = tmp_path_factory.mktemp("stores")
    with cluster_in(folder, workers=0, QUANTRY_LEASE_SECONDS="600") as cluster:
        yield cluster


def listed(cluster):
    return cluster.call("GET", "workers").json()["items"]


def stop(worker):
    family = worker.family()
    worker.process.terminate()
    assert worker.process.wait(PATIENCE_SECONDS) == 0
    until(lambda: all(map(gone, family)))


def test_bad_models_harm_neither_the_job_beside_them_nor_the_next(stores, small):
    worker = stores.add_worker(QUANTRY_CONCURRENCY="2", QUANTRY_JOB_MEMORY_BYTES=str(MEMORY))
    beside = stores.submit(stores.request(small.endless, small.data))
    _, engine = stores.at_work()
    expected = {small.greedy: ("memory_limit", 1)}
    if platform.machine() == "x86_64":
        expected[small.crashing] = ("engine_crashed", 3)
    for model, (code, attempts) in expected.items():
        job = stores.ended(stores.submit(stores.request(model, small.data)))
        assert (job["error"]["code"], job["attempt"]) == (code, attempts)
    good = stores.ended(stores.submit(stores.request(small.model, small.data)))
    assert stores.call("GET", f"jobs/{good['id']}/report").json()["latency"]
    assert (stores.job(beside)["attempt"], gone(engine)) == (1, False)
    until(lambda: os.sched_getaffinity(engine.pid) == os.sched_getaffinity(0))

    limits = stores.call("GET", "capabilities").json()["limits"]
    for stated in (limits, *listed(stores)):
        assert (stated["job_seconds"], stated["job_memory_bytes"]) == (6 * 3600, MEMORY)

    stop(worker)
    assert stores.job(beside)["status"] == "queued"
    stores.call("POST", f"jobs/{beside}/cancel")


def test_a_stopping_worker_finishes_its_job_and_takes_no_other(stores, small):
    worker = stores.add_worker(QUANTRY_DRAIN_SECONDS="600")
    until(lambda: listed(stores), PATIENCE_SECONDS)
    request = stores.request(small.model, small.data)
    # The job cannot end before the signal, because one of its files is away until then.
    blobs, away = stores.folder / "storage/default/blobs", stores.folder / "away"
    blobs.rename(away)
    first, second = stores.submit(request), stores.submit(request)
    until(lambda: stores.job(first)["status"] == "running", PATIENCE_SECONDS)
    worker.process.terminate()
    until(lambda: not listed(stores))
    away.rename(blobs)
    assert worker.process.wait(PATIENCE_SECONDS) == 0
    states = [(job["status"], job["attempt"]) for job in map(stores.job, (first, second))]
    assert states == [("succeeded", 1), ("queued", 0)]
    stores.call("POST", f"jobs/{second}/cancel")
