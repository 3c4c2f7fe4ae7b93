import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr

from quantry.errors import InputError
from quantry.hosting.settings import load_settings
from quantry_service.auth import check_exposure
from quantry_service.problems import Refusal
from quantry_service.rates import Rates
from tests.service.conftest import problem
from tests.store.conftest import finish

SITE = "https://dashboard.example"


@pytest.fixture
def bearer(store):
    def bearer(project="default", **options):
        return {"Authorization": f"Bearer {store.keys.create(project, **options)[1]}"}

    return bearer


def operations(api):
    paths = api.get("/openapi.json").json()["paths"]
    return [
        (method.upper(), path.replace("{sha256}", "0" * 64))
        for path, methods in paths.items()
        for method in methods
    ]


def test_every_call_under_v1_needs_the_key(make_api):
    api = make_api(api_key=SecretStr("sésame"))
    for method, path in operations(api):
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic x"}):
            response = api.request(method, path, content=b"{", headers=headers)
            if path.startswith("/v1"):
                problem(response, 401, "unauthorized")
                assert response.headers["www-authenticate"] == "Bearer"
            else:
                assert response.status_code == 200
    assert api.get("/v1/jobs", headers={"Authorization": "bearer sésame".encode()}).is_success


def test_the_first_key_locks_the_service_and_revoking_it_does_not_open_it(api, store):
    assert api.get("/v1/access").json() == {"project": "default", "read_only": False}
    key, secret = store.keys.create("acme")
    headers = {"Authorization": f"Bearer {secret}"}
    problem(api.get("/v1/jobs"), 401)
    assert api.get("/v1/access", headers=headers).json() == {"project": "acme", "read_only": False}
    assert secret[3:] not in str(store.redis.hgetall("quantry:keys"))
    store.keys.revoke(key.id)
    assert "revoked" in problem(api.get("/v1/jobs", headers=headers), 401)
    problem(api.get("/v1/jobs"), 401)


def test_a_read_only_key_can_only_read(api, bearer):
    headers = bearer(read_only=True)
    for method, path in operations(api):
        response = api.request(method, path, headers=headers)
        if method == "GET" and not path.endswith("/webhook-secret"):
            assert response.status_code in (200, 404)
        else:
            problem(response, 403, "read_only")


def test_a_project_sees_only_its_own_even_of_the_same_bytes(api, store, bearer, small):
    acme, other, content = bearer("acme"), bearer("other"), small.model.read_bytes()
    model = api.post("/v1/models", content=content, headers=acme).json()
    request = {"model": model["id"], "recipe": {"scheme": "w8"}}
    job = api.post("/v1/jobs", json=request, headers=acme | {"Idempotency-Key": "k"}).json()
    finish(store, small.data)
    for method, path in operations(api):
        if "{id}" in path and path.startswith(("/v1/jobs", "/v1/models")):
            route = path.format(id=(job if "jobs" in path else model)["id"], name="model.onnx")
            problem(api.request(method, f"{route}?name=x", headers=other), 404, "not_found")
    for route in ("jobs", "models", f"models?sha256={model['sha256']}"):
        assert api.get(f"/v1/{route}", headers=other).json()["items"] == []
    problem(api.post("/v1/jobs", json=request, headers=other), 422, "unknown_model")

    same = api.post("/v1/models", content=content, headers=other).json()
    request["model"] = same["id"]
    own = api.post("/v1/jobs", json=request, headers=other | {"Idempotency-Key": "k"}).json()
    assert same["id"] != model["id"] and (own["status"], own["reused_from"]) == ("queued", None)
    assert api.delete(f"/v1/models/{model['id']}", headers=acme).status_code == 204
    assert api.get(f"/v1/models/{same['id']}/content", headers=other).content == content


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:8000"])
def test_an_open_service_answers_to_loopback_names(api, host):
    headers = {"Host": host, "Origin": f"http://{host.lower()}"}
    assert api.get("/v1/jobs", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "host", ["site.example", "localhost.site.example", "127.0.0.1.example", "a@localhost", "[", ""]
)
def test_an_open_service_refuses_a_foreign_host(api, bearer, host):
    for route in ("/v1/jobs", "/", "/healthz", "/metrics"):
        problem(api.get(route, headers={"Host": host}), 403, "foreign_host")
    assert api.get("/v1/jobs", headers=bearer() | {"Host": host}).status_code == 200


@pytest.mark.parametrize("origin", [SITE, "null", "http://127.0.0.1:3000", ""])
@pytest.mark.parametrize("allowed", [(), ("*",)])
def test_an_open_service_refuses_a_foreign_origin(make_api, origin, allowed):
    api = make_api(cors_origins=allowed)
    response = api.post("/v1/jobs", json={"kind": "conformance"}, headers={"Origin": origin})
    problem(response, 403, "foreign_origin")
    assert api.get("/v1/jobs").json()["items"] == []


def test_a_named_origin_may_call_and_can_read_a_refusal(make_api, bearer):
    api = make_api(cors_origins=(SITE,))
    assert api.get("/v1/jobs", headers={"Origin": SITE}).status_code == 200
    bearer()
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type, idempotency-key",
    }
    assert api.options("/v1/jobs", headers={"Origin": SITE, **asking}).status_code == 200
    refusal = api.get("/v1/jobs", headers={"Origin": SITE})
    assert (refusal.status_code, refusal.headers["access-control-allow-origin"]) == (401, SITE)
    other = api.get("/v1/jobs", headers={"Origin": "https://other.example"})
    assert "access-control-allow-origin" not in other.headers


def test_origins_may_be_typed_as_addresses_are(monkeypatch):
    stores = {"redis_url": "redis://127.0.0.1", "storage_url": "x"}
    monkeypatch.setenv("QUANTRY_CORS_ORIGINS", "https://Dashboard.example:443/, http://a:81")
    assert load_settings(**stores).cors_origins == (SITE, "http://a:81")
    for wrong in ("dashboard.example", f"{SITE}/page"):
        monkeypatch.setenv("QUANTRY_CORS_ORIGINS", wrong)
        with pytest.raises(InputError, match="QUANTRY_CORS_ORIGINS"):
            load_settings(**stores)


def test_beyond_loopback_it_needs_a_live_key_and_never_opens(store, store_settings, make_api):
    exposed = store_settings.model_copy(update={"host": "0.0.0.0"})
    with pytest.raises(InputError, match="there is no API key"):
        check_exposure(exposed)
    problem(make_api(host="0.0.0.0").get("/v1/jobs"), 401)
    _, secret = store.keys.create("default")
    check_exposure(exposed)
    store.keys.revoke(secret)
    with pytest.raises(InputError, match="there is no API key"):
        check_exposure(exposed)


def test_each_key_has_a_rate_of_its_own(make_api, bearer):
    api, busy, calm = make_api(max_requests_per_minute=1), bearer(), bearer()
    assert api.get("/v1/jobs", headers=busy).status_code == 200
    refusal = api.get("/v1/jobs", headers=busy)
    problem(refusal, 429, "rate_limited")
    assert 1 <= int(refusal.headers["retry-after"]) <= 60
    assert api.get("/v1/jobs", headers=calm).status_code == api.get("/readyz").status_code == 200


@given(st.integers(1, 30), st.lists(st.floats(0, 5), max_size=100))
def test_a_rate_holds_and_its_advice_is_right(per_minute, pauses):
    now = 0.0
    rates = Rates(per_minute, lambda: now)
    for passed, pause in enumerate(pauses, 1):
        now += pause
        try:
            rates.count("key")
        except Refusal as refusal:
            assert passed > per_minute
            now += int(refusal.headers["Retry-After"]) + 1e-6
            rates.count("key")
        assert passed <= per_minute * (1 + now / 60) + 1e-6
