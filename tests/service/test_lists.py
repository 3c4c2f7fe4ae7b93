import pytest

from quantry.schemas.job import ConformanceRequest
from tests.service.conftest import problem
from tests.store.conftest import finish, worker


def every(api, route="/v1/jobs", **query):
    found = []
    while True:
        page = api.get(route, params=query).json()
        assert len(page["items"]) <= query.get("limit", 50)
        found += [item["id"] for item in page["items"]]
        if not page["next_cursor"]:
            return found
        query["cursor"] = page["next_cursor"]


@pytest.mark.parametrize("limit", [1, 2, 50])
def test_jobs_are_filtered(api, store, ids, small, limit):
    def submit(**fields):
        return api.post("/v1/jobs", json=ids | {"reuse": False} | fields).json()["id"]

    other = api.post("/v1/models?name=Straße.onnx", content=small.endless.read_bytes()).json()["id"]
    passed = submit(name="Nightly 50%", tags=["ci", "a:b"])
    failed = submit(model=other, tags={"ci": "main"})
    finish(store, small.data), finish(store, small.data, verdict="failed")
    running, queued = submit(kind="profile"), submit(kind="compare", candidate=other, tags=["ci"])
    store.queue.claim(worker())
    for query, expected in [
        ({}, [queued, running, failed, passed]),
        ({"status": "succeeded"}, [failed, passed]),
        ({"status": "running"}, [running]),
        ({"status": "canceled"}, []),
        ({"kind": "compare"}, [queued]),
        ({"verdict": "failed"}, [failed]),
        ({"model": other}, [queued, failed]),
        ({"tag": "ci"}, [queued, failed, passed]),
        ({"tag": "ci=main"}, [failed]),
        ({"tag": "a:b"}, [passed]),
        ({"name": "LY 50%"}, [passed]),
        ({"name": "strasse"}, [queued, failed]),
        ({"name": ".*"}, []),
        ({"tag": "ci", "status": "succeeded"}, [failed, passed]),
        ({"tag": "ci", "status": "succeeded", "model": ids["model"]}, [passed]),
    ]:
        assert every(api, limit=limit, **query) == expected, query
    names = api.get(f"/v1/jobs/{queued}").json()["upload_names"]
    assert names == {"model": "model", "candidate": "Straße.onnx", "dataset": "dataset"}
    assert "staus" in problem(api.get("/v1/jobs?staus=failed"), 422, "invalid_request")
    assert "status" in problem(api.get("/v1/jobs?status=done"), 422, "invalid_request")


@pytest.mark.slow
def test_a_search_takes_several_pages_to_go_far(api, store):
    oldest = store.jobs.submit("default", ConformanceRequest(name="needle"))
    for _ in range(2000):
        store.jobs.submit("default", ConformanceRequest())
    first = api.get("/v1/jobs?name=needle").json()
    assert first["items"] == [] and first["next_cursor"]
    assert every(api, name="needle") == [oldest.id]


def test_bytes_that_the_project_has_need_no_second_upload(api, ids, small):
    first = api.get(f"/v1/models/{ids['model']}").json()
    api.post("/v1/models", content=small.endless.read_bytes())
    response = api.post(f"/v1/models/{first['id']}/copy?name=v2")
    copy = response.json()
    assert (response.status_code, copy["name"], copy["sha256"]) == (201, "v2", first["sha256"])
    assert every(api, "/v1/models", sha256=first["sha256"], limit=1) == [copy["id"], first["id"]]
    assert every(api, "/v1/datasets", sha256=first["sha256"]) == []
    api.delete(f"/v1/models/{first['id']}")
    assert api.get(f"{response.headers['location']}/content").content == small.model.read_bytes()
    problem(api.post(f"/v1/models/{first['id']}/copy?name=v3"), 404, "not_found")


def test_queues_count_the_projects_own_jobs(api, store, ids):
    store.workers.announce(worker())
    store.jobs.submit("other", ConformanceRequest(devices=["cuda"]))
    for devices in (["cpu"], ["reference"], ["openvino"]):
        api.post("/v1/jobs", json=ids | {"devices": devices})
    store.queue.claim(worker())
    queues = api.get("/v1/queues").json()["items"]
    assert [(q["devices"], q["queued"], q["running"], q["workers"]) for q in queues] == [
        (["cpu"], 1, 1, 1),
        (["openvino"], 1, 0, 0),
    ]


def test_a_full_queue_refuses_only_new_jobs_of_its_project(make_api, store):
    api, request = make_api(max_queued_jobs=2), {"kind": "conformance"}
    store.jobs.submit("other", ConformanceRequest())
    first = api.post("/v1/jobs", json=request, headers={"Idempotency-Key": "k"}).json()
    assert api.post("/v1/jobs", json=request).status_code == 202
    refusal = api.post("/v1/jobs", json=request)
    assert "2 queued" in problem(refusal, 429, "queue_full") and refusal.headers["retry-after"]
    assert api.post("/v1/jobs", json=request, headers={"Idempotency-Key": "k"}).json() == first
    api.post(f"/v1/jobs/{first['id']}/cancel")
    assert api.post("/v1/jobs", json=request).status_code == 202
