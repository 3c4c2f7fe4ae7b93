import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from pydantic import SecretStr

from service.spec import render
from tests.harness import ROOT
from tests.service.conftest import problem


def test_the_frameworks_own_errors_are_problems(api):
    problem(api.get("/v1/nothing"), 404, "not_found")
    problem(api.put("/v1/jobs"), 405, "method_not_allowed")
    assert "limit" in problem(api.get("/v1/jobs?limit=0"), 422, "invalid_request")


def test_every_call_under_v1_needs_the_key(make_api):
    api = make_api(api_key=SecretStr("sésame"))
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method in methods:
            for headers in ({}, {"Authorization": "Bearer wrong"}):
                response = api.request(method, path, content=b"{", headers=headers)
                if path.startswith("/v1"):
                    problem(response, 401, "unauthorized")
                    assert response.headers["www-authenticate"] == "Bearer"
                else:
                    assert response.status_code == 200
    assert api.get("/v1/jobs", headers={"Authorization": "Bearer sésame".encode()}).is_success


def test_without_redis_it_is_healthy_but_not_ready(make_api, tmp_path):
    api = make_api(redis_url=f"unix://{tmp_path}/no.sock")
    assert api.get("/healthz").status_code == 200
    for route in ("/readyz", "/v1/jobs"):
        problem(api.get(route), 503, "redis_unavailable")


def test_without_storage_it_is_not_ready_and_records_no_upload(api, store_settings, small):
    shutil.rmtree(store_settings.storage_url)
    Path(store_settings.storage_url).touch()
    problem(api.get("/readyz"), 503, "storage_unavailable")
    problem(api.post("/v1/models", content=small.model.read_bytes()), 503, "storage_unavailable")
    assert api.get("/v1/models").json()["items"] == []


def test_the_saved_spec_is_current():
    saved = (ROOT / "openapi" / "openapi.json").read_text(encoding="utf-8")
    assert json.loads(saved) == json.loads(render()), (
        "python -m service.spec > openapi/openapi.json"
    )


def test_the_spec_is_whole_and_has_no_stock_errors():
    text = render()
    schemas = json.loads(text)["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(.*?)"', text)) <= set(schemas)
    assert "HTTPValidationError" not in schemas


def test_neither_role_loads_the_runtime():
    script = "import sys, service.api, workers.worker; sys.exit('onnxruntime' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
