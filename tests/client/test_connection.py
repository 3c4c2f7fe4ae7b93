"""The client against a service that answers as each test says."""

import hashlib
import json
import pickle
import time
from types import SimpleNamespace

import httpx
import pytest
from pydantic import ValidationError

import quantry
from quantry import Client, InputError, QuantryError
from quantry.api.runner import save_report
from quantry.client import connection
from quantry.schemas.job import Artifact, Job
from tests.example_reports import layer, report
from tests.harness import free_port

JOB = {"id": "job_1", "kind": "quantize", "model": "m", "progress": 1, "attempt": 1, "tags": []}
JOB |= {"devices": ["cpu"], "reuse": True, "created_at": 0, "status": "succeeded"}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that the client waits, on a clock that moves only then."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept))
    monkeypatch.setattr(connection, "time", clock)
    return slept


def ok(body=JOB):
    return httpx.Response(200, json=body)


def refusal(status, code="refused", **headers):
    problem = {"title": "", "status": status, "code": code, "detail": "Why."}
    return httpx.Response(status, json=problem, headers={"X-Request-Id": "req_1", **headers})


def answering(*answers, url="http://service.invalid", seen=None):
    """The last answer is repeated."""
    waiting = list(answers)

    def answer(request):
        if seen is not None:
            seen.append(request)
        next_one = waiting.pop(0) if waiting[1:] else waiting[0]
        if isinstance(next_one, Exception):
            raise next_one
        return next_one

    return Client(url, transport=httpx.MockTransport(answer))


def test_a_submission_is_retried_under_one_key_of_its_own():
    seen = []
    outage = (httpx.ReadError("lost"), httpx.ConnectError("down"), *map(httpx.Response, (500, 502)))
    client = answering(*outage, ok(), seen=seen)
    assert client.submit({"model": "m"}).id == client.submit({"model": "m"}).id == "job_1"
    keys = [request.headers["idempotency-key"] for request in seen]
    assert len(keys) == 6 and len(set(keys[:5])) == 1 and keys[5] != keys[0]


def test_back_off_is_bounded_and_patience_ends(pauses):
    client = answering(ok(), httpx.ConnectError("down"))
    client.job("job_1")
    with pytest.raises(quantry.UnavailableError):
        client.job("job_1")
    assert sum(pauses) == pytest.approx(120) and pauses[0] <= 0.2 and 2.5 <= max(pauses) <= 5


def test_an_address_that_never_answered_gets_little_patience(pauses):
    with pytest.raises(quantry.UnavailableError, match="Is the service running"):
        Client(f"http://127.0.0.1:{free_port()}").job("job_1")
    assert sum(pauses) == pytest.approx(1)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_heeded(pauses, status):
    date = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 90))
    busy = [refusal(status, **{"Retry-After": after}) for after in ("7", date, "soon")]
    assert answering(*busy, ok()).job("job_1").status == "succeeded"
    assert 7 <= pauses[0] <= 7.2 and 30 < pauses[1] <= 90.4 and pauses[2] <= 0.8


def test_a_wait_beyond_the_patience_is_raised_at_once(pauses):
    with pytest.raises(quantry.RateLimitedError) as raised:
        answering(refusal(429, "queue_full", **{"Retry-After": "600"})).submit({})
    assert (raised.value.code, raised.value.retry_after, pauses) == ("queue_full", 600, [])


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, quantry.UnauthorizedError),
        (403, quantry.UnauthorizedError),
        (404, quantry.NotFoundError),
        (409, quantry.ConflictError),
        (422, InputError),
        (429, quantry.RateLimitedError),
        (500, QuantryError),
        (503, quantry.UnavailableError),
    ],
)
def test_a_refusal_is_a_typed_error(pauses, status, kind):
    with pytest.raises(QuantryError) as raised:
        answering(refusal(status)).job("job_1")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.code, str(error)) == (kind, "refused", "Why.")
    assert (error.status, error.request_id) == (status, "req_1")
    assert bool(pauses) == (status in (429, 503))


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ({"status": "canceled"}, quantry.JobCanceledError),
        ({"error": {"code": "c", "message": "m"}}, quantry.JobFailedError),
        ({"error": {"code": "c", "message": "m", "fault": "input"}}, quantry.JobInputError),
        ({"status": "expired", "finished_at": 1}, quantry.JobFailedError),
    ],
)
def test_a_job_with_no_result_is_a_typed_error(ending, kind):
    with pytest.raises(QuantryError) as raised:
        answering(ok(JOB | {"status": "failed"} | ending)).conformance()
    assert (type(raised.value), raised.value.job.id) == (kind, "job_1")


@pytest.mark.filterwarnings("error")
def test_a_later_releases_fields_and_values_are_kept(tmp_path):
    later = report(layers=[layer("a"), layer("b")]).model_dump(mode="json") | {"energy": 3}
    later["layers"][1]["form"] = "fp4"
    later["recipe"] |= {"scheme": "fp4", "sparsity": 0.5, "rules": [{"op": "*", "sparsity": 1}]}
    paused = JOB | {"status": "paused", "kind": "prune", "later": 1}
    client = answering(ok({"items": [paused]}), ok(paused), ok(), ok(later))
    (listed,) = client.jobs()
    assert (listed.status, listed.kind, listed.later) == ("paused", "prune", 1)
    assert listed.created_at.year == 1970
    found = client.report(client.wait("job_1"))
    assert [each.form for each in found.layers] == ["static", "fp4"]
    assert (found.energy, found.recipe.scheme, found.layers[1].histogram.high) == (3, "fp4", 3)
    save_report(found, tmp_path / "r.json")
    assert json.loads((tmp_path / "r.json").read_text())["layers"] == later["layers"]


def test_a_damaged_download_is_fetched_again_or_refused(tmp_path):
    artifact = {"name": "a", "size": 4, "sha256": hashlib.sha256(b"good").hexdigest()}
    job, path = Job(**JOB, artifacts=[artifact]), tmp_path / "a"
    bad, good = (httpx.Response(200, content=body) for body in (b"badly", b"good"))
    answering(bad, httpx.ReadError("cut"), good).download(job, "a", path)
    just_submitted = Job(**JOB | {"status": "queued"})
    answering(ok(JOB | {"artifacts": [artifact]}), good).download(just_submitted, "a", path)
    with pytest.raises(QuantryError, match="damaged 3 times"):
        answering(bad).download(job, "a", path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"good"]


def test_a_list_goes_on_past_an_empty_page_with_its_filters():
    seen = []
    client = answering(ok({"items": [], "next_cursor": "7"}), ok({"items": [JOB]}), seen=seen)
    assert [job.id for job in client.jobs(tag="a=b", verdict="failed")] == ["job_1"]
    assert dict(seen[1].url.params) == {"tag": "a=b", "verdict": "failed", "cursor": "7"}


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_the_url_and_the_key_as_users_give_them(monkeypatch, ending):
    monkeypatch.setenv("QUANTRY_API_KEY", "secret\n")
    seen = []
    answering(ok(), url=f"http://service.invalid/q{ending}", seen=seen).job("job_1")
    assert seen[0].url.path == "/q/v1/jobs/job_1"
    assert seen[0].headers["authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    "answer", [httpx.Response(200, html="<p>"), httpx.Response(404, html="<p>"), ok({"id": 1})]
)
def test_another_kind_of_server_is_not_the_inputs_fault(answer):
    with pytest.raises(QuantryError, match="Check the URL") as raised:
        answering(answer).job("job_1")
    assert not isinstance(raised.value, InputError)


def test_a_waiting_job_says_for_what():
    queued = JOB | {"status": "queued", "progress": 0, "waiting_for": "a worker with cuda"}
    stages = []
    answering(ok(queued), ok()).wait("job_1", lambda stage, share: stages.append(stage))
    assert stages == ["waiting for a worker with cuda"]


@pytest.mark.parametrize("name", ["../up", "/root", "..", "a/b"])
def test_an_artifacts_name_cannot_lead_out_of_a_folder(name):
    with pytest.raises(ValidationError):
        Artifact(name=name, size=1, sha256="0")


def cut_short(content, status):
    def chunks():
        yield content
        raise httpx.ReadError("cut")

    return httpx.Response(status, content=chunks())


def test_patience_lasts_while_a_download_advances_and_a_whole_answer_starts_over(tmp_path, pauses):
    content, seen = bytes(range(200)), []
    artifact = {"name": "a", "size": 200, "sha256": hashlib.sha256(content).hexdigest()}
    crumbs = [cut_short(content[at : at + 1], 206 if at else 200) for at in range(100)]
    client = answering(*crumbs, httpx.Response(200, content=content), seen=seen)
    client._connection.patience = 1
    client.download(Job(**JOB, artifacts=[artifact]), "a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == content and sum(pauses) > 1
    assert [one.headers["range"] for one in seen[1:]] == [f"bytes={n}-" for n in range(1, 101)]


def test_a_service_without_transfers_gets_the_whole_file(tmp_path):
    content, seen = bytes(2 << 20), []
    (tmp_path / "p").write_bytes(content)
    record = {"id": "p", "kind": "profile", "name": "p", "size": 1, "created_at": 0}
    record["sha256"] = hashlib.sha256(content).hexdigest()
    answers = ok({"items": []}), ok({"limits": {}}), refusal(404), ok(record)
    answering(*answers, seen=seen).upload("profile", tmp_path / "p")
    assert (seen[-1].url.path, seen[-1].content) == ("/v1/profiles", content)
