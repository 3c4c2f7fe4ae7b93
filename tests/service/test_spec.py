import json
import os
import re
import subprocess
import sys
import time

import httpx
import pytest
from jsonschema_rs import Draft202012Validator

from quantry import Client
from quantry_service.job_requests import REQUEST
from quantry_service.openapi import render
from quantry_service.spec_examples import BY_SCHEMA, REQUESTS
from tests.harness import ROOT, running, serving
from tests.small_models import submit

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
GENERATED_CLIENT_SCRIPT = """
import sys
from generated import AuthenticatedClient, models
from generated.api.datasets import upload_dataset
from generated.api.jobs import download_result, get_job, get_report, list_jobs, submit_job
from generated.api.models import upload_model
from generated.types import File

url, model, data, output = sys.argv[1:]
client = AuthenticatedClient(url, "any", raise_on_unexpected_status=True)
model = upload_model.sync(client=client, body=File(open(model, "rb")), name="model")
data = upload_dataset.sync(client=client, body=File(open(data, "rb")))
recipe = models.Recipe(scheme=models.RecipeScheme.INT8)
request = models.QuantizeRequest(model=model.id, dataset=data.id, recipe=recipe, reuse=False)
job = get_job.sync(submit_job.sync(client=client, body=request).id, client=client, wait=120)
report = get_report.sync(job.id, client=client)
assert list_jobs.sync(client=client, limit=1).items[0].id == job.id
assert get_job.sync("job_00", client=client).code == "not_found"
open(output, "wb").write(download_result.sync(job.id, client=client).payload.read())
print(type(report).__name__, report.verdict, report.size.bytes_)
"""


def test_the_saved_spec_is_current():
    saved = (ROOT / "openapi" / "openapi.json").read_text(encoding="utf-8")
    assert json.loads(saved) == json.loads(render()), (
        "python -m quantry_service.openapi > openapi/openapi.json"
    )


def test_the_spec_is_whole_and_has_no_stock_errors():
    text = render()
    schemas = json.loads(text)["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(.*?)"', text)) <= set(schemas)
    assert "HTTPValidationError" not in schemas


def test_the_examples_are_right():
    components = json.loads(render())["components"]
    requests = [("JobRequest", request) for request in REQUESTS.values()]
    for name, example in [*BY_SCHEMA.items(), *requests]:
        schema = {"$ref": f"#/components/schemas/{name}", "components": components}
        Draft202012Validator(schema).validate(example)
        if name != "JobRequest":
            assert example.keys() <= components["schemas"][name]["properties"].keys()
    assert all(REQUEST.validate_python(request) for request in REQUESTS.values())


def test_generators_get_clean_names():
    spec = json.loads(render())
    ids = [one["operationId"] for methods in spec["paths"].values() for one in methods.values()]
    assert len(set(ids)) == len(ids) and all(re.fullmatch("[a-z]+_[a-z]+", id) for id in ids)
    assert all(name.isalpha() for name in spec["components"]["schemas"])


@pytest.mark.slow
def test_a_generated_client_runs_a_job(service, small, tmp_path):
    tools = tmp_path / "venv" / "bin"
    subprocess.run([sys.executable, "-m", "venv", tools.parent], check=True)
    lock = ROOT / "requirements" / "generator.txt"
    subprocess.run([tools / "pip", "install", "--quiet", "--requirement", lock], check=True)
    generate = [tools / "openapi-python-client", "generate", "--meta", "none", "--fail-on-warning"]
    generate += ["--url", f"{service.url}/openapi.json", "--output-path", "generated"]
    path = {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(generate, cwd=tmp_path, env=os.environ | path, check=True)
    output = tmp_path / "model.onnx"
    arguments = [GENERATED_CLIENT_SCRIPT, service.url, small.model, small.data, output]
    said = subprocess.check_output([tools / "python", "-c", *arguments], cwd=tmp_path, text=True)
    assert said.split() == ["Report", "passed", str(output.stat().st_size)]


@pytest.mark.slow
def test_schemathesis_finds_no_fault(small, tmp_path):
    quiet = {"QUANTRY_DEVICES": "cpu", "QUANTRY_LOG_LEVEL": "warning"}
    with serving(tmp_path / "data", **quiet) as served, Client(served.url) as client:
        assert client.wait(submit(client, small.model, small.data).id).status == "succeeded"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{served.url}/openapi.json"]
        command += ["--checks", ",".join(CHECKS), "--max-examples", "25", "--request-timeout", "60"]
        command += ["--generation-deterministic", "--suppress-health-check", "all"]
        with running(command, cwd=tmp_path) as process:
            # A stream or a wait lasts as long as its job, so no job may last.
            while process.poll() is None:
                for status in ("queued", "running"):
                    for job in httpx.get(f"{served.url}/v1/jobs?status={status}").json()["items"]:
                        httpx.post(f"{served.url}/v1/jobs/{job['id']}/cancel")
                time.sleep(0.5)
        assert process.returncode == 0
        metrics = httpx.get(f"{served.url}/metrics").text
    assert float(re.search(r'_count{operation="submit_job",status="202"} (.*)', metrics)[1]) > 10
