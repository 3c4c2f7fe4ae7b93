"""What an earlier release stored opens, whole, in this one."""

import hashlib
import json
import shutil
from pathlib import Path

import httpx
import pytest

from tests.harness import serving, until
from tests.saved.save import KEY, REVOKED_KEY

FOLDERS = sorted(file.parent for file in Path(__file__).parent.glob("*/answers.json"))


@pytest.fixture(scope="module", params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(scope="module")
def api(folder, tmp_path_factory):
    data = shutil.copytree(folder / "data", tmp_path_factory.mktemp("saved") / "data")
    headers = {"Authorization": f"Bearer {KEY}"}
    with (
        serving(data, QUANTRY_DEVICES="cpu") as served,
        httpx.Client(base_url=f"{served.url}/v1", headers=headers, timeout=150) as api,
    ):
        yield api


@pytest.fixture(scope="module")
def answers(folder):
    return json.loads((folder / "answers.json").read_text(encoding="utf-8"))


@pytest.fixture
def jobs(answers):
    return {job["name"]: job for job in answers["jobs"]["items"]}


def known_part(now, then):
    """Without the fields, and the items at the head of a list, that have come since."""
    if isinstance(then, dict):
        return {name: known_part(now[name], value) for name, value in then.items()}
    if isinstance(then, list) and then:
        return [known_part(*pair) for pair in zip(now[-len(then) :], then, strict=True)]
    return now


def test_there_is_a_folder():
    assert FOLDERS


def test_every_answer_is_as_it_was(api, answers):
    for route, then in answers.items():
        assert known_part(api.get(route).json(), then) == then, route


def test_every_file_is_whole(api, answers, jobs):
    files = {
        f"{kind}/{upload['id']}/content": upload
        for kind in ("models", "datasets", "profiles")
        for upload in answers[kind]["items"]
    }
    for job in jobs.values():
        files |= {f"jobs/{job['id']}/artifacts/{one['name']}": one for one in job["artifacts"]}
    for route, file in files.items():
        assert hashlib.sha256(api.get(route).content).hexdigest() == file["sha256"], route


def test_keys_indexes_events_and_reports_work(api, jobs):
    refusal = api.get("jobs", headers={"Authorization": f"Bearer {REVOKED_KEY}"})
    assert "revoked" in refusal.json()["detail"]
    (found,) = api.get("jobs?tag=branch=main&verdict=passed").json()["items"]
    assert found["id"] == jobs["quantized"]["id"]
    assert '"succeeded"' in api.get(f"jobs/{found['id']}/events").text
    assert api.get(f"jobs/{jobs['searched']['id']}/report?format=html").status_code == 200
    assert api.get("queues").json()["items"][-1]["queued"] == 1


def test_a_webhook_that_was_owed_is_taken_up(api, jobs):
    route = f"jobs/{jobs['canceled']['id']}"
    assert until(lambda: "no longer allows" in api.get(route).json()["delivery"]["error"])


def test_a_saved_profile_and_its_uploads_serve_a_new_job(api, jobs):
    saved = jobs["profiled"]
    request = {"model": saved["model"], "profile": saved["profile"], "recipe": {"scheme": "int8"}}
    job = api.post("jobs", json=request).json()
    assert api.get(f"jobs/{job['id']}?wait=120").json()["status"] == "succeeded"
