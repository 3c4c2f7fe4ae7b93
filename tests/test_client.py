import httpx
import pytest
from pydantic import ValidationError

from quantry import Client, InputError, QuantryError
from quantry.schemas.job import Artifact

JOB = {"id": "job_1", "kind": "quantize", "model": "m", "progress": 1, "attempt": 1, "tags": []}
JOB |= {"devices": ["cpu"], "reuse": True, "created_at": 0, "status": "succeeded"}


def answering(*answers, url="http://service.invalid", seen=None):
    waiting = list(answers)

    def answer(request):
        if seen is not None:
            seen.append(request)
        if isinstance(waiting[0], Exception):
            raise waiting.pop(0)
        return waiting.pop(0)

    return Client(url, transport=httpx.MockTransport(answer))


def test_waiting_outlasts_an_outage_and_keeps_unknown_fields():
    ended = httpx.Response(200, json=JOB | {"later": 1})
    job = answering(httpx.ConnectError("down"), httpx.Response(502), ended).wait("job_1")
    assert (job.status, job.later) == ("succeeded", 1)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/"])
def test_the_url_and_the_key_as_users_give_them(monkeypatch, ending):
    monkeypatch.setenv("QUANTRY_API_KEY", "secret\n")
    seen = []
    url = f"http://service.invalid/q{ending}"
    answering(httpx.Response(200, json=JOB), url=url, seen=seen).job("job_1")
    assert (seen[0].url.path, seen[0].headers["authorization"]) == (
        "/q/v1/jobs/job_1",
        "Bearer secret",
    )


@pytest.mark.parametrize("status", [200, 404])
def test_another_kind_of_server_is_not_the_inputs_fault(status):
    with pytest.raises(QuantryError, match="Check the URL") as raised:
        answering(httpx.Response(status, html="<html>")).job("job_1")
    assert not isinstance(raised.value, InputError)


def test_lists_follow_their_cursors(client, small):
    made = [client.upload("dataset", small.misfit, name=f"copy {n}").id for n in range(51)]
    assert [upload.id for upload in client.uploads("dataset")][:51] == made[::-1]
    client.delete_upload("dataset", made[0])
    with pytest.raises(InputError, match="There is no dataset"):
        client.delete_upload("dataset", made[0])


def test_a_waiting_job_says_for_what():
    queued = JOB | {"status": "queued", "progress": 0, "waiting_for": "a worker with cuda"}
    stages = []
    client = answering(httpx.Response(200, json=queued), httpx.Response(200, json=JOB))
    client.wait("job_1", lambda stage, share: stages.append(stage))
    assert stages == ["waiting for a worker with cuda"]


@pytest.mark.parametrize("name", ["../up", "/root", "..", "a/b"])
def test_an_artifacts_name_cannot_lead_out_of_a_folder(name):
    with pytest.raises(ValidationError):
        Artifact(name=name, size=1, sha256="0")
