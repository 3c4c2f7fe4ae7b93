"""Redis that is down or frozen, and storage that is gone for a while."""

import pytest

from tests.chaos.cluster import PATIENCE_SECONDS, cluster_in
from tests.harness import gone, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An API and a worker, whose lease outlasts any test."""
    with cluster_in(tmp_path_factory.mktemp("cluster"), QUANTRY_LEASE_SECONDS="600") as cluster:
        yield cluster


def refusal(cluster, method, route, **options):
    answer = cluster.http.request(method, f"{cluster.apis[0].url}/{route}", **options)
    assert answer.headers["Retry-After"]
    return answer.status_code, answer.json()["code"]


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_without_redis_the_api_refuses_and_a_job_carries_on(cluster, small, outage):
    (api,), request = cluster.apis, cluster.request(small.endless, small.data)
    id = cluster.submit(request)
    _, engine = cluster.at_work()
    with getattr(cluster.redis, outage)():
        assert refusal(cluster, "GET", f"v1/jobs/{id}") == (503, "redis_unavailable")
        assert refusal(cluster, "GET", "readyz") == (503, "redis_unavailable")
        assert cluster.http.get(f"{api.url}/healthz").is_success
        if outage == "frozen":  # by now it refuses without asking Redis
            until(lambda: refusal(cluster, "GET", "v1/jobs") and "frozen or cut" in api.log())
    assert (cluster.job(id)["attempt"], gone(engine)) == (1, False)
    cluster.call("POST", f"jobs/{id}/cancel")
    after = cluster.ended(cluster.submit(cluster.request(small.model, small.data)))
    assert after["status"] == "succeeded"


def test_a_short_outage_of_storage_costs_a_job_nothing(cluster, small):
    request, (worker,) = cluster.request(small.model, small.data), cluster.workers
    project, away = cluster.folder / "storage/default", cluster.folder / "away"
    project.rename(away)
    project.touch()
    id = cluster.submit(request)
    until(lambda: "Waiting for the storage" in worker.log(), PATIENCE_SECONDS)
    upload = refusal(cluster, "POST", "v1/datasets", content=small.other_data.read_bytes())
    download = refusal(cluster, "GET", f"v1/models/{request['model']}/content")
    assert upload == download == (503, "storage_unavailable")
    project.unlink()
    away.rename(project)
    job = cluster.ended(id)
    assert (job["status"], job["attempt"]) == ("succeeded", 1) and cluster.is_whole(job)


def test_a_damaged_upload_is_never_used(cluster, small):
    request = cluster.request(small.model, small.misfit)
    sha256 = cluster.call("GET", f"datasets/{request['dataset']}").json()["sha256"]
    (cluster.folder / "storage/default/blobs" / sha256).write_bytes(small.data.read_bytes())
    assert cluster.ended(cluster.submit(request))["error"]["code"] == "upload_damaged"
