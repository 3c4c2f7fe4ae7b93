import json

import pytest

from quantry import Session
from tests.cli.conftest import names
from tests.harness import free_port
from tests.small_models import submit


@pytest.fixture(autouse=True)
def _on_the_service(service, monkeypatch):
    monkeypatch.setenv("QUANTRY_URL", service.url)


def test_a_job_is_filed_reused_listed_shown_and_downloaded(run, small, tmp_path):
    command = ("quantize", small.external, "--scheme", "w8", "-o", "q.onnx", "--tag", "suite=jobs")
    status, printed = run(*command, "--no-reuse", "--name", "[/b]\x1b first")
    assert status == 0 and "Reused" not in printed, printed
    status, printed = run(*command, "--tag", "again")
    assert status == 0 and "skip upload of external.onnx" in printed, printed

    second, first = json.loads(run("jobs", "--tag", "suite=jobs", "--json")[1])
    assert (first["tags"], second["tags"]) == ({"suite": "jobs"}, ["suite=jobs", "again"])
    assert first["reused_from"] is None
    assert f"Reused the result of {second['reused_from']}" in printed

    listed = run("jobs", "list", "--name", "FIRST", "--tag", "suite=jobs")[1]
    assert first["id"] in listed and second["id"] not in listed and "[/b]\\x1b first" in listed
    assert "the newest 1" in run("jobs", "--limit", "1")[1]
    assert "No jobs" in run("jobs", "--tag", "suite=jobs", "--status", "failed")[1]
    shown = run("jobs", "show", second["id"])[1]
    assert f"the result of {second['reused_from']}" in shown and "UNVERIFIED: " in shown
    assert json.loads(run("jobs", "show", first["id"], "--json")[1]) == first
    assert "had already succeeded" in run("jobs", "cancel", first["id"])[1]

    assert run("jobs", "download", first["id"], "-o", "out")[0] == 0
    expected = "junit.xml model.onnx model.onnx.data report.html report.json summary.md"
    assert names(tmp_path / "out") == expected.split()
    assert Session(tmp_path / "out" / "model.onnx").output_names == ["y"]


def test_watch_exits_as_the_job_ends(run, client, small, tmp_path):
    missed = submit(client, small.model, small.data, recipe={"scheme": "w8", "budget": {"kl": 0}})
    assert run("jobs", "watch", missed.id)[0] == 2  # no output has classes
    recipe = {"scheme": "w8", "budget": {"sqnr_db": 199}}
    status, printed = run(
        "jobs", "watch", submit(client, small.model, small.data, recipe=recipe).id
    )
    assert status == 1 and "FAILED: " in printed

    stuck = submit(client, small.model, small.data, devices=["tensorrt"])
    assert "Awaits" in run("jobs", "show", stuck.id)[1]
    assert run("jobs", "download", stuck.id)[0] == 2 and names(tmp_path) == []
    assert run("jobs", "cancel", stuck.id) == (0, f"{stuck.id} is canceled.\n")
    assert run("jobs", "watch", stuck.id)[0] == 3


def test_the_url_may_stand_on_either_side_of_the_command(run, service, monkeypatch):
    monkeypatch.setenv("QUANTRY_URL", f"http://127.0.0.1:{free_port()}")
    for arguments in (("--url", service.url, "show", "x"), ("show", "x", "--url", service.url)):
        status, printed = run("jobs", *arguments)
        assert status == 2 and "[not_found]" in printed
    assert run("jobs", "--status", "failed", "list")[0] == 2


def test_a_webhook_is_passed_on_for_the_service_to_judge(run, service, small):
    status, printed = run("partition", small.model, "--ops", "Relu", "--webhook", service.url)
    assert status == 2 and "webhook" in printed.splitlines()[-1], printed
