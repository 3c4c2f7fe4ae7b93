import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from quantry.errors import InputError
from quantry.hosting.settings import load_settings
from tests.harness import QUANTRY, ROOT, free_port, running, until
from tests.service.conftest import problem
from tests.store.conftest import worker


def test_the_frameworks_own_errors_are_problems(api):
    problem(api.get("/v1/nothing"), 404, "not_found")
    problem(api.put("/v1/jobs"), 405, "method_not_allowed")
    assert "limit" in problem(api.get("/v1/jobs?limit=0"), 422, "invalid_request")


def test_a_bug_is_a_problem_too_with_the_requests_id(api, monkeypatch, caplog):
    monkeypatch.setattr(api.app.state.backend.store.workers, "alive", lambda: 1 / 0)
    response = api.get("/v1/workers")
    problem(response, 500, "internal_error")
    assert response.headers["x-request-id"] and "ZeroDivisionError" in caplog.text


@pytest.mark.slow
def test_a_request_that_is_open_when_the_api_stops_is_told_to_try_again(store, store_settings):
    port = free_port()
    stores = {"REDIS_URL": store_settings.redis_url, "STORAGE_URL": store_settings.storage_url}
    variables = {f"QUANTRY_{name}": value for name, value in stores.items()}
    with running([*QUANTRY, "api", "--port", str(port)], variables) as process:
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        with socket.create_connection(("127.0.0.1", port)) as upload:
            head = "POST /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n"
            upload.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b" 100 " in upload.recv(4096)
            process.terminate()
            said = upload.makefile("rb").read()
    assert b" 503 " in said and b'"code":"stopping"' in said


def test_capabilities_state_every_limit(make_api, store):
    api = make_api(max_queued_jobs=7, max_requests_per_minute=99, max_upload_bytes=1234)
    for id, seconds, memory in (("a", 60, 2000), ("b", 600, 1000)):
        allowed = {"job_seconds": seconds, "job_memory_bytes": memory}
        store.workers.announce(worker(id).model_copy(update=allowed))
    limits = api.get("/v1/capabilities").json()["limits"]
    own = {"queued_jobs": 7, "requests_per_minute": 99, "upload_bytes": 1234}
    assert (own | {"job_seconds": 60, "job_memory_bytes": 1000}).items() <= limits.items()
    assert all(limits.values())
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert [name for name in limits if f"`{name}`" not in manual] == []


def test_without_redis_it_is_healthy_but_not_ready(make_api, tmp_path):
    api = make_api(redis_url=f"unix://{tmp_path}/no.sock")
    assert api.head("/healthz", headers={"Host": "quantry.files.example"}).status_code == 200
    for route in ("/readyz", "/v1/jobs"):
        response = api.get(route)
        problem(response, 503, "redis_unavailable")
        assert response.headers["retry-after"] == "1"


def test_a_full_redis_is_not_ready(api, store):
    store.redis.config_set("maxmemory", 1)
    try:
        for response in (api.get("/readyz"), api.post("/v1/jobs", json={"kind": "conformance"})):
            assert "full" in problem(response, 503, "redis_unavailable")
    finally:
        store.redis.config_set("maxmemory", 0)


@pytest.mark.parametrize("url", ["redis://127.0.0.1:abc", "redis://:se/cret@127.0.0.1:6379"])
def test_a_bad_redis_url_is_named_and_not_quoted(url):
    with pytest.raises(InputError, match=r"QUANTRY_REDIS_URL.*%2F$"):
        load_settings(redis_url=url, storage_url="x")


def test_without_storage_it_is_not_ready_and_records_no_upload(api, store_settings, small):
    shutil.rmtree(store_settings.storage_url)
    Path(store_settings.storage_url).touch()
    problem(api.get("/readyz"), 503, "storage_unavailable")
    problem(api.post("/v1/models", content=small.model.read_bytes()), 503, "storage_unavailable")
    assert api.get("/v1/models").json()["items"] == []


def test_replicas_that_are_asked_often_write_no_key_twice_in_a_second(make_api, monkeypatch):
    monkeypatch.setattr("quantry.store.probe._TRUSTED_SECONDS", 0.05)
    apis = [make_api(), make_api()]
    folder, writes = apis[0].app.state.backend.store.blobs.folder, set()
    started = time.monotonic()
    for api in apis * 20:
        assert api.get("/readyz").status_code == 200
        writes |= {(file.name, file.stat().st_mtime_ns) for file in folder.iterdir()}
    assert len(dict(writes)) == len(writes)
    assert 2 <= len(writes) <= 2 + 2 * (time.monotonic() - started) / 0.05


def test_readiness_follows_the_storage_and_its_test_files_stay_few(api, monkeypatch):
    monkeypatch.setattr("quantry.store.probe._TRUSTED_SECONDS", 0)
    monkeypatch.setattr("quantry.store.probe._KEY_REST_MS", 0)
    folder = api.app.state.backend.store.blobs.folder
    assert [api.get("/readyz").status_code for _ in range(3)] == [200] * 3
    assert len(list(folder.iterdir())) == 1
    shutil.rmtree(folder)
    folder.touch()
    problem(api.get("/readyz"), 503, "storage_unavailable")
    folder.unlink()
    assert api.get("/readyz").status_code == 200


def test_neither_role_loads_the_runtime():
    script = (
        "import sys, quantry_service.api, quantry_workers.worker;"
        "sys.exit('onnxruntime' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
