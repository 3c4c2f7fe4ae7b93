"""Two APIs and three workers that share only Redis and a real S3 server."""

import numpy as np
import onnx
import pytest

from quantry.store.blobs import sha256_of
from tests.chaos.cluster import PATIENCE_SECONDS, cluster_in
from tests.chaos.seaweed import seaweed_in
from tests.harness import until
from tests.small_models import build

pytestmark = pytest.mark.s3

PART_BYTES = 5 << 20
LOOKUP = """
<ir_version: 9, opset_import: ["": 17]>
lookup (int64[n] id) => (float[n, 16] y) {
    x = Gather (table, id)
    hidden = MatMul (x, w1)
    y = MatMul (hidden, w2)
}
"""


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with seaweed_in(tmp_path_factory.mktemp("s3") / "seaweed") as seaweed:
        yield seaweed


@pytest.fixture(scope="module")
def fleet(seaweed, tmp_path_factory):
    patience = {"QUANTRY_LEASE_SECONDS": "120", "QUANTRY_OUTAGE_SECONDS": "600"}
    with cluster_in(tmp_path_factory.mktemp("fleet"), 2, 3, **seaweed.access, **patience) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A model that takes several parts to store, even at half its size, and its samples."""
    folder, random = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    model, table = build(LOOKUP), random.normal(size=(60_000, 64)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "data.npz", id=random.permutation(len(table))[:32])
    return folder / "model.onnx", folder / "data.npz"


def test_any_worker_does_what_any_api_took(fleet, seaweed, small, large):
    endless = fleet.request(small.endless, small.data)
    holders = [fleet.submit(endless) for _ in fleet.workers]
    until(lambda: len(fleet.busy()) == 3, PATIENCE_SECONDS)
    request = fleet.request(*large, scheme="fp16")
    ids = [fleet.submit(request) for _ in range(3)]
    for _, engine in fleet.busy():
        assert not [name for name in engine.environ() if name.startswith(("AWS_", "QUANTRY_"))]
    for id in holders:
        fleet.call("POST", f"jobs/{id}/cancel")
    jobs = [fleet.ended(id) for id in ids]
    for job in jobs:
        assert job["artifacts"][0]["size"] > PART_BYTES and fleet.is_whole(job)
    for api in fleet.apis:
        stored = fleet.http.get(f"{api.url}/v1/models/{request['model']}/content")
        assert stored.content == large[0].read_bytes()

    def owners():
        return {key.split("/")[2] for key in seaweed.keys("default/jobs")}

    until(lambda: owners() == set(ids))
    assert sum("/checkpoints/" not in key for key in seaweed.keys("default/jobs")) == 3
    assert not (fleet.folder / "storage").exists()
    fleet.call("DELETE", f"jobs/{ids[0]}")
    until(lambda: owners() == set(ids[1:]))


def test_a_worker_fetches_an_upload_once(fleet, seaweed, small):
    request = fleet.request(small.endless, small.other_data)
    sha256 = sha256_of(small.other_data)
    for _ in range(2):
        ids = [fleet.submit(request) for _ in fleet.workers]
        until(lambda: len(fleet.busy()) == 3, PATIENCE_SECONDS)
        seaweed.bucket.delete(f"default/blobs/{sha256}")
        for id in ids:
            fleet.call("POST", f"jobs/{id}/cancel")
        until(lambda: not fleet.busy())


def test_deleting_an_upload_reaches_the_workers_caches(fleet, small, tmp_path):
    np.savez(tmp_path / "own.npz", x=np.random.default_rng(5).normal(size=(32, 64)))
    request = fleet.request(small.model, tmp_path / "own.npz")
    fleet.ended(fleet.submit(request))

    def copies(path):
        return list(fleet.folder.glob(f"worker*/cache/blobs/{sha256_of(path)}"))

    assert copies(tmp_path / "own.npz")
    fleet.call("DELETE", f"datasets/{request['dataset']}")
    until(lambda: not copies(tmp_path / "own.npz"))
    assert copies(small.model)


def test_one_api_resumes_the_transfers_that_another_began(fleet, seaweed, large):
    content, sha256, cut = large[0].read_bytes(), sha256_of(large[0]), 7_000_001
    first, second = (f"{api.url}/v1" for api in fleet.apis)
    fleet.http.post(f"{first}/transfers/{sha256}", content=content[:cut]).raise_for_status()
    assert fleet.http.get(f"{second}/transfers/{sha256}").json()["received"] == cut
    made = fleet.http.post(f"{second}/models?sha256={sha256}&offset={cut}", content=content[cut:])
    route = f"{first}/models/{made.json()['id']}/content"
    assert fleet.http.get(route, headers={"Range": f"bytes={cut}-"}).content == content[cut:]
    assert not seaweed.keys("default/transfers")
    seaweed.bucket.delete(f"default/blobs/{sha256}")
    assert fleet.http.get(route).json()["code"] == "file_missing"


def test_an_outage_gives_503_and_a_job_waits_it_out(fleet, seaweed, small):
    request = fleet.request(small.model, small.data)
    with seaweed.down():
        id = fleet.submit(request)
        url = fleet.apis[0].url
        for answer in (
            fleet.http.get(f"{url}/readyz"),
            fleet.http.get(f"{url}/v1/models/{request['model']}/content"),
            fleet.http.post(f"{url}/v1/datasets", content=small.misfit.read_bytes()),
        ):
            assert (answer.status_code, answer.json()["code"]) == (503, "storage_unavailable")
        waiting = "Waiting for the storage"
        until(lambda: any(waiting in one.log() for one in fleet.workers), PATIENCE_SECONDS)
    job = fleet.ended(id)
    assert (job["status"], job["attempt"]) == ("succeeded", 1) and fleet.is_whole(job)
    assert not fleet.call("GET", f"datasets?sha256={sha256_of(small.misfit)}").json()["items"]
