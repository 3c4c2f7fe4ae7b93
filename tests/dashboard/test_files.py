"""What needs no browser: how the files are served, and the example."""

import re

import pytest
from fastapi.testclient import TestClient

from quantry_service.app import create_app
from tests.harness import ROOT

STATIC = ROOT / "service" / "quantry_service" / "dashboard" / "static"
KEY = "the-first-key"


@pytest.fixture
def api(store, store_settings):
    settings = type(store_settings)(**{**dict(store_settings), "api_key": KEY})
    with TestClient(create_app(settings)) as api:
        yield api


def test_the_page_and_its_files_need_no_key_and_carry_a_strict_policy(api):
    page = api.get("/")
    assert page.headers["content-type"].startswith("text/html")
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    files = re.findall(r'"(dashboard/[^"]+)"', page.text)
    assert "dashboard/js/main.js" in files
    for file in files:
        answer = api.get(f"/{file}").raise_for_status()
        assert answer.headers["content-security-policy"] == policy


def test_a_file_is_sent_again_only_when_it_has_changed(api):
    first = api.get("/dashboard/js/main.js")
    assert "javascript" in first.headers["content-type"]
    assert first.headers["cache-control"] == "no-cache"
    again = api.get("/dashboard/js/main.js", headers={"If-None-Match": first.headers["etag"]})
    assert again.status_code == 304


@pytest.mark.parametrize("path", ["missing.js", "js", "..%2F__init__.py", "%00"])
def test_nothing_else_is_served(api, path):
    answer = api.get(f"/dashboard/{path}")
    assert (answer.status_code, answer.json()["code"]) == (404, "not_found")


def test_no_file_names_another_host_or_writes_markup():
    texts = {file.name: file.read_text() for file in STATIC.rglob("*.*")}
    assert "index.html" in texts
    forbidden = re.compile(r"https?://(?!www\.w3\.org/2000/svg)|innerHTML|insertAdjacentHTML")
    assert [name for name, text in texts.items() if forbidden.search(text)] == []


def test_the_example_is_two_ordinary_uploads_however_often_it_is_asked_for(api):
    assert api.post("/v1/example").status_code == 401
    api.headers["Authorization"] = f"Bearer {KEY}"
    answer = api.post("/v1/example")
    assert answer.status_code == 201
    example = answer.json()
    assert api.post("/v1/example").json() == example
    assert api.get("/v1/models").json()["items"] == [example["model"]]
    assert api.get("/v1/datasets").json()["items"] == [example["dataset"]]
