import pytest

from tests.chaos.cluster import PATIENCE_SECONDS, cluster_in
from tests.chaos.storm import FREEZE, KILLS, Storm
from tests.harness import gone, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def hasty(tmp_path_factory):
    with cluster_in(tmp_path_factory.mktemp("hasty"), 1, 2, QUANTRY_LEASE_SECONDS="3") as cluster:
        yield cluster


def test_what_a_killed_worker_had_started_and_stored_goes(hasty, small):
    id = hasty.submit(hasty.request(small.endless, small.data))
    worker, _ = hasty.at_work()
    stored = hasty.folder / "storage/default/jobs" / id / str(hasty.job(id)["attempt"])
    stored.mkdir(parents=True)
    for name in ("model.onnx", "tensors.npz#1"):  # as if it had died while it published
        (stored / name).write_bytes(b"late")
    family = worker.family()
    worker.process.kill()
    until(lambda: all(map(gone, family)) and not stored.exists(), PATIENCE_SECONDS)
    assert hasty.at_work()[0] is not worker
    hasty.call("POST", f"jobs/{id}/cancel")
    worker.process.wait()
    worker.start()


def test_every_job_ends_once_and_whole_whatever_is_killed(hasty, small):
    faults = [*KILLS, "engine", "redis", FREEZE]
    toll = Storm(hasty, hasty.request(small.model, small.data), seed=0).run(16, faults)
    assert len(set(toll.accepted)) >= 16
    assert toll.lost == toll.finished_twice == toll.failed == toll.damaged == toll.left_over == []
    listed = {
        job["id"] for job in hasty.call("GET", "jobs?status=succeeded&limit=999").json()["items"]
    }
    assert listed == set(toll.accepted)


def test_a_frozen_worker_comes_back_to_find_its_job_anothers(hasty, small):
    id = hasty.submit(hasty.request(small.endless, small.data))
    sleeper, stale = hasty.at_work()
    before = hasty.job(id)["worker"]
    with sleeper.frozen():
        until(lambda: hasty.job(id)["worker"] not in (before, None), PATIENCE_SECONDS)
    until(lambda: gone(stale) and f"{id}: stopped" in sleeper.log())
    assert hasty.job(id)["status"] in ("running", "queued")
    second = hasty.submit(hasty.request(small.model, small.data))
    assert hasty.ended(second)["status"] == "succeeded"
    hasty.call("POST", f"jobs/{id}/cancel")
