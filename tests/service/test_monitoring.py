import json
import logging

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from quantry import Client
from quantry.hosting import logs
from tests.harness import QUANTRY, ROOT, running, until
from tests.small_models import submit
from tests.store.conftest import finish, worker


def scrape(api):
    response = api.get("/metrics")
    families = list(text_string_to_metric_families(response.text))
    manual = (ROOT / "docs" / "monitoring.md").read_text(encoding="utf-8")
    ours = [family.name for family in families if family.name.startswith("quantry_")]
    assert [name for name in ours if f"`{name.removesuffix('_created')}" not in manual] == []
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_metrics_count_jobs_and_requests(api, store, ids, small):
    store.workers.announce(worker())
    jobs = [api.post("/v1/jobs", json=ids | {"reuse": False}).json()["id"] for _ in range(4)]
    finish(store, small.data)
    api.post("/v1/jobs", json=ids)
    store.queue.claim(worker())
    api.post(f"/v1/jobs/{jobs[-1]}/cancel")
    api.get("/v1/jobs/job_00"), api.get("/v1/jobs/job_01"), api.get("/made/up")
    assert {
        ("quantry_redis_up",): 1,
        ("quantry_workers",): 1,
        ("quantry_jobs_queued", "cpu"): 1,
        ("quantry_jobs_running", "cpu"): 1,
        ("quantry_jobs_ended_total", "quantize", "succeeded"): 2,
        ("quantry_jobs_ended_total", "quantize", "canceled"): 1,
        ("quantry_job_verdicts_total", "passed"): 2,
        ("quantry_jobs_reused_total",): 1,
        ("quantry_job_runs_total", "quantize"): 1,
        ("quantry_job_interruptions_total",): 0,
        ("quantry_http_request_seconds_count", "submit_job", "202"): 5,
        ("quantry_http_request_seconds_count", "get_job", "404"): 2,
        ("quantry_http_request_seconds_count", "other", "404"): 1,
    }.items() <= scrape(api).items()
    assert not any(word in api.get("/metrics").text for word in ("default", jobs[0]))


def test_metrics_outlast_redis(make_api, tmp_path):
    assert scrape(make_api(redis_url=f"unix://{tmp_path}/no.sock"))["quantry_redis_up",] == 0


def test_a_requests_id_is_kept_only_if_it_is_plain(api):
    assert api.get("/healthz", headers={"X-Request-Id": "a-1"}).headers["x-request-id"] == "a-1"
    odd = api.get("/healthz", headers={"X-Request-Id": '"a b"'})
    assert odd.headers["x-request-id"].startswith("req_")


@pytest.mark.slow
def test_a_job_can_be_followed_through_the_logs_of_both_roles(tmp_path, small):
    command = [*QUANTRY, "serve", "--port", "0", "--data", tmp_path / "data"]
    variables = {"QUANTRY_DEVICES": "cpu", "QUANTRY_CACHE_DIR": str(tmp_path / "cache")}
    log, out = tmp_path / "log", tmp_path / "out"
    with (
        log.open("w") as errors,
        out.open("w") as output,
        running(command, variables | {"QUANTRY_API_KEY": "sesame"}, stderr=errors, stdout=output),
    ):
        url = until(lambda: out.read_text().endswith("\n") and out.read_text().split()[-1])
        with Client(url, "sesame") as client:
            job = client.wait(submit(client, small.model, small.data).id)
        refused = httpx.get(f"{url}/v1/jobs/{job.id}").headers["x-request-id"]
    lines = [json.loads(line) for line in log.read_text().splitlines() if line.startswith("{")]
    own = [line for line in lines if line.get("job_id") == job.id]
    (submitted,) = [line for line in own if line.get("status") == 202]
    assert submitted["request_id"] and submitted["project"] == "default"
    assert [line["status"] for line in own if line.get("request_id") == refused] == [401]
    assert any(line["logger"].startswith("workers") for line in own)
    assert "sesame" not in log.read_text()


def test_a_users_text_cannot_add_a_line(store_settings, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    for form in ("text", "json"):
        logs.configure(store_settings.model_copy(update={"log_format": form}))
        with logs.context(job_id="job_1"):
            logging.getLogger("quantry_service").info("GET %s", "/a\nb\x1b[2J")
        (line,) = capsys.readouterr().err.splitlines()
        assert "job_1" in line and "\x1b" not in line
