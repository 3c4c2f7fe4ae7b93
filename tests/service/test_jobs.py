import asyncio
import json
import threading
import time
from contextlib import suppress

import pytest

from quantry.schemas.job import JobError
from tests.service.conftest import problem
from tests.store.conftest import worker


@pytest.fixture
def job(api, ids):
    """The route of a queued job."""
    return api.post("/v1/jobs", json=ids).headers["location"]


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    blocks = [block.splitlines() for block in response.text.split("\n\n") if block]
    fields = [dict(line.split(": ", 1) for line in block) for block in blocks]
    return [(event["id"], json.loads(event["data"])) for event in fields]


def test_a_job_shows_its_request_and_no_more_of_the_recipe(api, ids):
    request = {**ids, "name": "nightly", "tags": ["a"], "reuse": False, "recipe": {"goal": "size"}}
    response = api.post("/v1/jobs", json=request)
    assert response.status_code == 202
    expected = {**request, "kind": "quantize", "status": "queued", "devices": ["cpu"]}
    assert expected.items() <= response.json().items()


def test_json_is_read_as_curl_and_notepad_send_it(api, ids):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    response = api.post("/v1/jobs", content=json.dumps(ids).encode("utf-8-sig"), headers=headers)
    assert response.status_code == 202


def test_a_bad_request_names_its_fault_and_queues_nothing(api, ids):
    for change, code, words in [
        ({"recipe": {"schem": "int8"}}, "invalid_request", "`recipe.schem`: no such field"),
        ({"recipe": {"scheme": "int3"}}, "invalid_request", "'int8'"),
        ({"kind": "dance"}, "invalid_request", "'profile'"),
        ({"kind": "compare"}, "invalid_request", "`candidate`"),
        ({"tags": {"a": 1}}, "invalid_request", "`tags`: give a list"),
        ({"devices": ["abacus"]}, "invalid_request", "'cpu'"),
        ({"kind": "partition", "ops": []}, "invalid_request", "`ops`"),
        ({"kind": "conformance", "seeds": 0}, "invalid_request", "`seeds`"),
        ({"dataset": None}, "data_required", "needs sample data"),
        ({"model": "model_00"}, "unknown_model", "model_00"),
        ({"evaluation": ids["model"]}, "unknown_dataset", "`evaluation`"),
    ]:
        assert words in problem(api.post("/v1/jobs", json=ids | change), 422, code)
    for body in (b"", b"{", b"[]", b"\xff", b'{"model": "\\ud800"}'):
        problem(api.post("/v1/jobs", content=body), 422, "invalid_request")
    assert api.get("/v1/jobs").json()["items"] == []


def test_an_idempotency_key_makes_one_job(api, ids):
    def post(key, **fields):
        return api.post("/v1/jobs", json=ids | fields, headers={"Idempotency-Key": key})

    first = post("k").json()["id"]
    assert post("k", kind="quantize").json()["id"] == first
    assert first in problem(post("k", name="other"), 409, "idempotency_key_reused")
    assert post("another").json()["id"] != first


def test_a_cursor_outlasts_new_and_deleted_jobs(api, ids):
    made = [api.post("/v1/jobs", json=ids).json()["id"] for _ in range(4)]
    first = api.get("/v1/jobs?limit=2").json()
    api.post("/v1/jobs", json=ids)
    api.post(f"/v1/jobs/{made[2]}/cancel")
    api.delete(f"/v1/jobs/{made[2]}")
    second = api.get(f"/v1/jobs?limit=2&cursor={first['next_cursor']}").json()
    assert [job["id"] for job in first["items"] + second["items"]] == made[::-1]
    assert second["next_cursor"] is None
    problem(api.get("/v1/jobs?cursor=x"), 422, "invalid_request")


def test_a_long_poll_ends_with_its_time_or_with_the_job(api, store, job):
    started = time.monotonic()
    assert api.get(f"{job}?wait=0.3").json()["status"] == "queued"
    assert time.monotonic() - started >= 0.3
    threading.Timer(0.2, store.queue.claim(worker()).succeed, [{}, "{}"]).start()
    assert api.get(f"{job}?wait=60").json()["status"] == "succeeded"
    assert time.monotonic() - started < 30


def test_events_tell_the_whole_story_and_resume(api, store, job):
    lease = store.queue.claim(worker())
    lease.renew("solve", 0.5), lease.renew("solve", 0.5)
    threading.Timer(0.2, lease.succeed, [{}, "{}"]).start()
    story = events(api.get(f"{job}/events"))
    assert [(data["status"], data["stage"], data["progress"]) for _, data in story] == [
        ("queued", None, 0),
        ("running", "start", 0),
        ("running", "solve", 0.5),
        ("succeeded", None, 1),
    ]
    for seen in (1, 3):
        resumed = api.get(f"{job}/events", headers={"Last-Event-ID": story[seen][0]})
        assert events(resumed) == story[seen + 1 :]


def test_a_job_without_results_says_why(api, store, job):
    for result in ("report", "model", "artifacts/model.onnx"):
        problem(api.get(f"{job}/{result}"), 409, "job_not_finished")
    store.queue.claim(worker()).fail(JobError(code="x", message="The data is odd."))
    assert "The data is odd." in problem(api.get(f"{job}/report"), 409, "job_failed")
    assert api.post(f"{job}/cancel").json()["status"] == "failed"


def test_only_an_ended_job_is_deleted_and_nothing_of_it_stays(api, store, job):
    problem(api.delete(job), 409, "job_not_finished")
    assert api.post(f"{job}/cancel").json()["status"] == "canceled"
    problem(api.get(f"{job}/model"), 409, "job_canceled")
    assert api.delete(job).status_code == 204
    assert store.redis.keys("*job_*") == []
    for route in ("", "/events", "/report"):
        problem(api.get(job + route), 404, "not_found")


def test_an_id_cannot_name_another_key(api, job):
    problem(api.get(f"{job}:events"), 404, "not_found")


def test_a_wait_ends_even_if_redis_swallows_its_cancellation(api, monkeypatch):
    """Python 3.11's `wait_for`, which the Redis client uses, loses one that comes as it ends."""
    redis = api.app.state.backend.live._redis
    read, reads = redis.xread, []

    async def deaf(*streams, **options):
        assert not reads, "it went on waiting"
        reads.append(await read(*streams, **options))
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(5)
        return reads[0]

    job = api.post("/v1/jobs", json={"kind": "conformance"}).headers["location"]
    monkeypatch.setattr(redis, "xread", deaf)
    assert api.get(f"{job}?wait=0.2").json()["status"] == "queued"
