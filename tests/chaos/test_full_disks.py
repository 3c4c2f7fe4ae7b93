"""A limit on the size of a process's files stands in for a full disk, and needs no privilege."""

import resource
from contextlib import contextmanager

import pytest

from tests.chaos.cluster import cluster_in
from tests.harness import until

pytestmark = pytest.mark.slow


@contextmanager
def no_room_for(process, size):
    before = process.rlimit(resource.RLIMIT_FSIZE)
    process.rlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    process.rlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_gives_a_reason_and_publishes_nothing(tmp_path, small):
    with cluster_in(tmp_path, QUANTRY_OUTAGE_SECONDS="0") as cluster:
        (api,), (worker,) = cluster.apis, cluster.workers
        request, storage = cluster.request(small.model, small.data), tmp_path / "storage/default"
        blobs = set(storage.glob("blobs/*"))

        def outcome():
            job = cluster.ended(cluster.submit(request))
            until(lambda: not list(worker.folder.glob("quantry-job_*")))
            return job["error"]["code"] if job["error"] else job["status"]

        assert outcome() == "succeeded"
        artifacts = set(storage.glob("jobs/*/*/*"))
        with no_room_for(api.process, 10_000):
            content = small.other_data.read_bytes()
            answer = cluster.http.post(f"{api.url}/v1/datasets", content=content)
        assert (answer.status_code, answer.json()["code"]) == (503, "storage_unavailable")
        assert not list(api.folder.glob("quantry-upload-*"))
        (fork_server,) = (
            one for one in worker.family() if "quantry_workers.fork_server" in one.cmdline()
        )
        for process in (
            fork_server.parent(),
            fork_server,
        ):  # for the inputs, and then for the engine
            with no_room_for(process, 4000):
                assert outcome() == "disk_full"
        assert set(storage.glob("blobs/*")) == blobs
        assert set(storage.glob("jobs/*/*/*")) == artifacts

        (storage / "jobs").rename(tmp_path / "away")
        (storage / "jobs").touch()
        assert outcome() == "storage_unavailable"
        (storage / "jobs").unlink()
        assert outcome() == "succeeded"
