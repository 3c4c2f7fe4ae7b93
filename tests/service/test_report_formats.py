from xml.etree import ElementTree

import httpx

from quantry.reports.html import POLICY
from tests.service.conftest import problem
from tests.small_models import submit

MEDIA_TYPES = {
    "json": "application/json",
    "junit": "application/xml",
    "markdown": "text/markdown",
    "html": "text/html",
}


def test_a_report_comes_in_each_declared_form(service, client, small):
    job = client.wait(submit(client, small.model, small.data, name="<b>mine").id)
    spec = httpx.get(f"{service.url}/openapi.json").json()
    declared = spec["paths"]["/v1/jobs/{id}/report"]["get"]["responses"]["200"]["content"]
    assert set(declared) == set(MEDIA_TYPES.values())
    for form, media_type in MEDIA_TYPES.items():
        response = httpx.get(f"{service.url}/v1/jobs/{job.id}/report?format={form}")
        assert response.headers["content-type"].startswith(media_type)
        assert job.summary in response.text and "<b>mine" not in response.text
    assert response.headers["content-security-policy"].startswith(POLICY)
    assert "&lt;b&gt;mine" in response.text


def test_a_job_with_no_report_says_why(api, ids):
    job = api.post("/v1/jobs", json=ids).headers["location"]
    problem(api.get(f"{job}/report?format=html"), 409, "job_not_finished")
    problem(api.get(f"{job}/report?format=pdf"), 422, "invalid_request")
    api.post(f"{job}/cancel")
    problem(api.get(f"{job}/report"), 409, "job_canceled")
    tests = ElementTree.fromstring(api.get(f"{job}/report?format=junit").content)
    assert "canceled" in tests.find(".//error").get("message")


def test_other_kinds_have_json_alone(api, ids):
    job = api.post("/v1/jobs", json=ids | {"kind": "profile"}).headers["location"]
    assert "profile" in problem(api.get(f"{job}/report?format=markdown"), 422, "json_only")
