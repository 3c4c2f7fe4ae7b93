import asyncio
import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr
from standardwebhooks import Webhook, WebhookVerificationError

from quantry.errors import InputError
from quantry.hosting.settings import load_settings
from quantry.hosting.webhook_urls import is_allowed, parse_url
from quantry.schemas.job import ConformanceRequest
from quantry_service import webhooks
from tests.harness import free_port, until
from tests.service.conftest import problem
from tests.store.conftest import worker

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
BASE = "https://hooks.example/ci"


@pytest.fixture
def receiver():
    """Answers with its `statuses`, and then with 204. None is never to answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            server.received.append((self.path, dict(self.headers), body))
            if status := server.statuses.pop(0) if server.statuses else 204:
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()
            else:
                over.wait()

    over = threading.Event()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        over.set()
        server.shutdown()


@pytest.fixture
def hooked(make_api, monkeypatch):
    monkeypatch.setattr(webhooks, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr("quantry_service.background._WEBHOOK_SECONDS", 0.02)
    return lambda *urls: make_api(webhook_urls=urls, webhook_secret=SecretStr(SECRET))


def ended(store, url):
    job = store.jobs.submit("default", ConformanceRequest(webhook=url))
    return store.jobs.cancel("default", job.id).id


def settled(api, id):
    until(lambda: api.get(f"/v1/jobs/{id}").json()["delivery"]["status"] != "pending")
    return api.get(f"/v1/jobs/{id}").json()["delivery"]


def test_a_webhook_is_signed_and_sent_until_it_is_taken(hooked, receiver, store):
    api, receiver.statuses = hooked(receiver.url), [500, 307]
    request = {"kind": "conformance", "name": "größe", "webhook": f"{receiver.url}/a?token=1"}
    id = api.post("/v1/jobs", json=request).json()["id"]
    store.queue.claim(worker()).succeed({"verdict": "failed"}, "{}")
    assert settled(api, id) == {"status": "delivered", "attempts": 3, "error": None}
    assert [path for path, _, _ in receiver.received] == ["/hook/a?token=1"] * 3
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1
    for _, headers, body in receiver.received:
        event = Webhook(SECRET).verify(body, headers)
        expected = {"id": id, "name": "größe", "verdict": "failed", "project": "default"}
        assert event["type"] == "job.succeeded" and expected.items() <= event["data"].items()


def test_each_project_has_a_secret_of_its_own_beside_the_services(hooked, receiver, store):
    api, secrets = hooked(receiver.url), {}
    for project in ("a", "b"):
        key = {"Authorization": f"Bearer {store.keys.create(project)[1]}"}
        secrets[project] = api.get("/v1/webhook-secret", headers=key).json()["secret"]
    job = store.jobs.submit("a", ConformanceRequest(webhook=receiver.url))
    store.jobs.cancel("a", job.id)
    ((_, headers, body),) = until(lambda: receiver.received)
    for secret in (secrets["a"], SECRET):
        assert Webhook(secret).verify(body, headers)["data"]["id"] == job.id
    for secret in (secrets["b"], store.keys.webhook_secret("a", rotate=True)):
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(body, headers)
    assert store.keys.webhook_secret("a") not in (secrets["a"], secrets["b"])


@pytest.mark.parametrize("ending", ["/T0KEN", "?token=T0KEN", "#T0KEN"])
def test_a_read_only_key_sees_no_token_and_no_secret(hooked, store, ending):
    api = hooked(BASE)
    writer, reader = (
        {"Authorization": f"Bearer {store.keys.create('a', read_only=flag)[1]}"}
        for flag in (False, True)
    )
    request = {"kind": "conformance", "webhook": BASE + ending}
    job = api.post("/v1/jobs", json=request, headers=writer).headers["location"]
    for route in ("/v1/jobs", job, f"{job}?wait=0.01"):
        assert BASE + ending in api.get(route, headers=writer).text
        seen = api.get(route, headers=reader).text
        assert "T0KEN" not in seen and '"https://hooks.example/..."' in seen
    problem(api.get("/v1/webhook-secret", headers=reader), 403, "read_only")


@pytest.mark.parametrize(("statuses", "attempts"), [([503] * 3, 3), ([410], 1)])
def test_sending_ends(hooked, receiver, store, statuses, attempts):
    api, receiver.statuses = hooked(receiver.url), list(statuses)
    error = f"The receiver answered {statuses[0]}."
    expected = {"status": "failed", "attempts": attempts, "error": error}
    assert settled(api, ended(store, receiver.url)) == expected


def test_a_receiver_that_is_down_is_named_as_the_cause(hooked, store):
    url = f"http://127.0.0.1:{free_port()}/"
    assert "could not be reached" in settled(hooked(url), ended(store, url))["error"]


def test_a_silent_receiver_holds_up_no_other(hooked, receiver, store):
    api, receiver.statuses = hooked(receiver.url), [None]
    ended(store, receiver.url)
    until(lambda: receiver.received)
    assert settled(api, ended(store, receiver.url))["status"] == "delivered"


def test_what_ended_while_no_api_ran_is_sent_once_by_two(hooked, receiver, store):
    ids = [ended(store, receiver.url) for _ in range(20)]
    api, _ = hooked(receiver.url), hooked(receiver.url)
    assert {settled(api, id)["status"] for id in ids} == {"delivered"}
    assert len(receiver.received) == 20


def test_deleting_a_job_does_not_lose_its_webhook(hooked, receiver, store):
    id, receiver.statuses = ended(store, receiver.url), [500]
    store.jobs.delete("default", id)
    problem(hooked(receiver.url).get(f"/v1/jobs/{id}"), 404)
    until(lambda: not store.redis.keys(f"*{id}*"))
    assert [id.encode() in body for _, _, body in receiver.received] == [True, True]


def test_an_address_that_was_withdrawn_gets_nothing(hooked, receiver, store):
    id = ended(store, receiver.url)
    assert "no longer allows" in settled(hooked(), id)["error"] and not receiver.received


def test_a_receiver_has_only_so_long(receiver, store, store_settings, monkeypatch):
    monkeypatch.setattr(webhooks, "ANSWER_SECONDS", 0.05)
    receiver.statuses = [None]
    allowed = {"webhook_urls": (receiver.url,), "webhook_secret": SecretStr(SECRET)}
    sender = webhooks.Sender(store, store_settings.model_copy(update=allowed))
    job = store.jobs.get("default", ended(store, receiver.url))
    delivery, retry = asyncio.run(sender._attempt("default", job))
    assert "did not answer" in delivery.error and retry == webhooks.RETRY_SECONDS[0]


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("https://hooks.example/cifs", "webhook_not_allowed"),
        ("https://hooks.example/ci/../admin", "webhook_not_allowed"),
        ("https://hooks.example:8443/ci", "webhook_not_allowed"),
        ("http://hooks.example/ci", "webhook_not_allowed"),
        ("https://hooks.example.other.example/ci", "webhook_not_allowed"),
        ("https://hooks.example/ci/%2e%2e/admin", "invalid_webhook"),
        ("https://hooks.example@other.example/ci", "invalid_webhook"),
        ("file:///ci", "invalid_webhook"),
        ("hooks.example/ci", "invalid_webhook"),
        ("https://hooks.example/ci\r\nX: y", "invalid_webhook"),
    ],
)
def test_other_addresses_are_refused_and_make_no_job(hooked, url, code):
    api = hooked(BASE)
    problem(api.post("/v1/jobs", json={"kind": "conformance", "webhook": url}), 422, code)
    assert api.get("/v1/jobs").json()["items"] == []


@pytest.mark.parametrize("url", [BASE, f"{BASE}/", "HTTPS://Hooks.example:443/ci/7?a=b"])
def test_an_allowed_address_may_be_spelled_in_any_way(url):
    assert is_allowed(parse_url(url), [BASE]) and is_allowed(parse_url(url), [f"{BASE}/"])
    assert not is_allowed(parse_url(url), [])


@given(st.text("/\\.@:?#%2eE5cfi[]xn-", max_size=16))
def test_no_ending_leads_out_of_an_allowed_address(ending):
    try:
        url = parse_url(f"https://hooks.example{ending}")
    except ValueError:
        return
    if is_allowed(url, ["https://hooks.example"]):
        assert url.netloc == b"hooks.example" and ".." not in url.path.split("/")


@pytest.mark.parametrize("secret", [None, "hunter2", "whsec_"])
def test_webhooks_need_a_good_secret(secret):
    given = {"redis_url": "redis://127.0.0.1", "storage_url": "x", "webhook_urls": BASE}
    with pytest.raises(InputError, match="QUANTRY_WEBHOOK_SECRET") as refusal:
        load_settings(**given, webhook_secret=secret)
    assert "hunter2" not in refusal.value.message
    assert load_settings(**given, webhook_secret=SECRET).webhook_urls == (BASE,)
