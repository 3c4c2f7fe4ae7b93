"""The pipelines in examples/ci, with their scripts run against a real service that wants a key."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from xml.etree import ElementTree

import pytest
import yaml

from quantry import Client, Session
from tests.harness import ROOT, serving

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples" / "ci"
KEY = "a-key-for-the-examples-of-pipelines"
RESULTS = ["junit.xml", "model.onnx", "report.html", "report.json", "summary.md"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    with serving(state, QUANTRY_API_KEY=KEY, QUANTRY_DEVICES="cpu") as served:
        yield served.url


@pytest.fixture
def checkout(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(small.model, "model.onnx")
    shutil.copy(small.data, "samples.npz")
    return tmp_path


@pytest.fixture
def runner(checkout):
    """The variables of a machine with no Quantry yet. Its libraries are borrowed, to save time."""
    venv = checkout / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}"}


def shell(script, variables):
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=os.environ | variables)


def results(checkout):
    return sorted(file.name for file in (checkout / "results").iterdir())


def failures(checkout, tag="failure"):
    return ElementTree.parse(checkout / "results" / "junit.xml").findall(f".//{tag}")


def set_smaller_baseline(checkout):
    baseline = json.loads((checkout / "results" / "report.json").read_text())
    baseline["size"]["bytes"] //= 2
    (checkout / "baseline.json").write_text(json.dumps(baseline))


def test_the_github_workflow_is_valid():
    subprocess.run(["actionlint", EXAMPLES / "github-actions.yml"], check=True)


def test_the_github_workflow(url, checkout, runner):
    context = {"vars.QUANTRY_SOURCE": str(ROOT), "vars.QUANTRY_URL": url, "github.token": "token"}
    context |= {"secrets.QUANTRY_API_KEY": KEY, "github.event.pull_request.number": "7"}
    runner |= {"GITHUB_REPOSITORY": "a/b", "GITHUB_SHA": "abc", "GITHUB_STEP_SUMMARY": "shown.md"}
    gh = checkout / "venv" / "bin" / "gh"  # the one thing that is stood in for
    gh.write_text('#!/bin/sh\ncp "$5" "comment-$3.md"\n')
    gh.chmod(0o755)

    def run(step):
        variables = {
            name: re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context[found[1]], value)
            for name, value in step.get("env", {}).items()
        }
        return shell(step["run"], runner | variables).returncode

    workflow = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())
    install, *steps = (step for step in workflow["jobs"]["quantize"]["steps"] if "run" in step)
    assert run(install) == 0 and (checkout / "venv" / "bin" / "quantry").exists()
    assert [*map(run, steps)] == [0, 0, 0] and results(checkout) == RESULTS
    assert "`a/b` passed" in (checkout / "shown.md").read_text()
    set_smaller_baseline(checkout)
    assert [*map(run, steps)] == [1, 0, 0]
    assert "Worse than the baseline in size" in (checkout / "comment-7.md").read_text()
    with Client(url, KEY) as client:
        assert [job.name for job in client.jobs(tag="commit=abc")] == ["a/b"] * 2


def test_the_gitlab_job(url, checkout, runner):
    job = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["quantize"]
    runner |= {"QUANTRY_SOURCE": str(ROOT), "QUANTRY_URL": url, "QUANTRY_API_KEY": KEY}
    runner |= {"CI_PROJECT_PATH": "a/b", "CI_COMMIT_SHA": "def"}
    assert shell("\n".join(job["before_script"] + job["script"]), runner).returncode == 0
    assert results(checkout) == RESULTS and not failures(checkout)
    assert (checkout / job["artifacts"]["reports"]["junit"]).exists()
    set_smaller_baseline(checkout)
    assert shell("\n".join(job["script"]), runner).returncode == 1
    assert [failure.text[:9] for failure in failures(checkout)] == ["Size went"]


def test_the_curl_script(url, checkout, small):
    def run(*arguments, key=KEY):
        variables = os.environ | {"QUANTRY_URL": url, "QUANTRY_API_KEY": key}
        command = [EXAMPLES / "quantize.sh", *arguments]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    model = shutil.copy(small.model, "my [best] model & co.onnx")
    status, printed = run(model, "samples.npz", '{"scheme": "int8"}')
    assert status == 0 and "within budget" in printed and results(checkout) == RESULTS, printed
    assert Session("results/model.onnx").output_names == ["y"]
    assert "my [best] model &amp; co.onnx" in (checkout / "results" / "report.html").read_text()
    assert run(model, "samples.npz", '{"scheme": "int8", "budget": {"sqnr_db": 199}}')[0] == 1
    assert results(checkout) == RESULTS and failures(checkout)
    assert run(model, small.misfit)[0] == 3
    assert results(checkout) == ["junit.xml", "report.html", "summary.md"]
    assert failures(checkout, "error")
    status, printed = run(model, "samples.npz", key="wrong")
    assert status == 3 and "key" in printed and results(checkout) == []
