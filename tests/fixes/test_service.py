"""Each fix that a service offers, or a command about one, works as pasted."""

import json
import re
import socket
import subprocess

import httpx
import pytest

from quantry import Client, InputError
from quantry.cli.launcher import launch
from quantry.hosting.settings import load_settings
from tests.cli.conftest import run  # noqa: F401  (a fixture)
from tests.fixes.cases import covers, dense
from tests.fixes.pasting import arguments_of, filled_in, quoted, shell
from tests.harness import QUANTRY, free_port, running, serving, until
from tests.small_models import submit

# ruff: noqa: F811
pytestmark = pytest.mark.slow


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A service as `quantry serve` starts it in the current folder, with no OpenVINO."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QUANTRY_CACHE_DIR", str(tmp_path / "cache"))
    with serving(tmp_path / "quantry-data", QUANTRY_DEVICES="cpu") as served:
        yield served


def detail(response, words):
    assert response.is_client_error and words in response.json()["detail"], response.text
    return response.json()["detail"]


@covers("Send one zip of the model and those files")
def test_a_model_without_its_weights(service, small, tmp_path, words):
    url = f"{service.url}/v1/models"
    message = detail(httpx.post(url, content=small.external.read_bytes()), words)
    files = f"{small.external} {small.external.with_name('weights.bin')}"
    shell(f"cd {tmp_path} && {filled_in(quoted(message, 'python'), {'FILES': files})}")
    assert httpx.post(url, content=(tmp_path / "model.zip").read_bytes()).status_code == 201


@covers("Send one file, as")
def test_a_form_with_another_field(service, small, words):
    url = f"{service.url}/v1/models"
    message = detail(httpx.post(url, files={"model": b"x"}), words)
    for command in (quoted(message, "curl"), f"curl {quoted(message, '--')}"):
        answer = shell(f"{filled_in(command, {'PATH': small.model})} --noproxy '*' {url}")
        assert json.loads(answer)["size"] == small.model.stat().st_size


@covers("runs it afresh")
def test_a_reused_result(service, run, words):
    dense()
    command = ("quantize", "m.onnx", "-o", "q.onnx", "--scheme", "w8", "--url", service.url)
    run(*command)
    option = re.search(rf"(\S+) {words}", run(*command)[1])[1]
    status, printed = run(*command, option)
    assert status == 0 and "Reused" not in printed


@covers("lists all")
def test_a_list_that_was_cut(service, client, small, run, words):
    ids = [submit(client, small.model, small.data, name="listed").id for _ in range(2)]
    command = ("jobs", "--name", "listed", "--url", service.url)
    option = re.search(rf"(--\S+ \S+) {words}", run(*command, "--limit", 1)[1])[1]
    status, printed = run(*command, *option.split())
    assert status == 0 and all(id in printed for id in ids)


@covers("and start it with")
def test_a_job_that_waits_for_a_worker(served, small, words):
    with Client(served.url) as client:
        job = submit(client, small.model, small.data, devices=["openvino"])
        message = client.job(job.id).waiting_for
        assert words in message
        named = {name: served.stores()[name] for name in re.findall(r"QUANTRY_\w+", message)}
        with running([*QUANTRY, *arguments_of(quoted(message, "quantry worker"))], named) as worker:
            until(lambda: worker.poll() is not None or client.job(job.id).finished_at, 300)
        assert client.job(job.id).status == "succeeded"


@covers("To reach it by another name", "Send a key as", "gives their ids", "Name one with --data")
def test_from_no_key_to_a_revoked_one(served, run, words):
    url, host = f"{served.url}/v1/access", {"Host": "quantry.example"}
    message = detail(httpx.get(url, headers=host), words[0])
    key = shell(quoted(message, "quantry")).strip()

    message = detail(httpx.get(url, headers=host), words[1])
    name, value = filled_in(quoted(message, "Auth"), {"KEY": key}).split(": ")
    assert httpx.get(url, headers=host | {name: value}).status_code == 200

    _, message = run("keys", "revoke", "key_00")
    assert words[2] in message
    id = re.search(r"key_\w+", shell(quoted(message, "quantry")))[0]

    _, message = run("keys", "revoke", id, "--data", "elsewhere")
    assert words[3] in message
    assert run("keys", "revoke", id, re.search(r"--\w+", message)[0], served.data)[0] == 0
    assert httpx.get(url, headers={name: value}).status_code == 401


@covers("make a key with `quantry keys create`, or use")
def test_an_api_beyond_loopback_with_no_key(store, store_settings, monkeypatch, words):
    from quantry_service.auth import check_exposure

    settings = store_settings.model_copy(update={"host": "quantry.example"})  # nothing listens
    with pytest.raises(InputError, match=words) as refused:
        check_exposure(settings)
    monkeypatch.setenv("QUANTRY_REDIS_URL", settings.redis_url)
    shell(quoted(refused.value.message, "quantry"))
    check_exposure(settings)


@covers("webhooks need one")
def test_webhooks_with_no_secret(store_settings, words):
    given = dict(store_settings) | {"webhook_urls": ["http://127.0.0.1/hook"]}
    with pytest.raises(InputError, match=words) as refused:
        load_settings(**given)
    secret = shell(f"echo {quoted(refused.value.message, 'whsec')}").strip()
    assert load_settings(**given | {"webhook_secret": secret}).webhook_secret


@covers("Cannot keep state in", "Another service is using", "Cannot listen on port")
def test_a_folder_and_a_port_that_cannot_be_used(service, tmp_path, words):
    (tmp_path / "file").touch()
    options = []
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        starts = [(tmp_path / "file/data", 0), (service.data, 0), (tmp_path / "data", port)]
        for own, start in zip(words, starts, strict=True):
            with pytest.raises(InputError, match=own) as refused, launch(*start):
                pass
            options.append(re.search(r"another with (\S+)\.", refused.value.message)[1])
    assert options[0] == options[1]
    command = [*QUANTRY, "serve", options[1], tmp_path / "data", options[2], str(free_port())]
    variables = {"QUANTRY_DEVICES": "cpu", "QUANTRY_CACHE_DIR": str(tmp_path / "cache")}
    with running(command, variables, stdout=subprocess.PIPE, text=True) as process:
        assert "serving at" in process.stdout.readline()


@covers("Give the `id` that POST")
def test_a_name_in_place_of_an_id(service, small, words):
    job = {"model": "mdl_unknown", "recipe": {"scheme": "w8"}}
    message = detail(httpx.post(f"{service.url}/v1/jobs", json=job), words)
    route = re.search(r"POST (\S+)", message)[1]
    job["model"] = httpx.post(service.url + route, content=small.model.read_bytes()).json()["id"]
    assert httpx.post(f"{service.url}/v1/jobs", json=job).is_success


@covers("report is JSON only")
def test_a_format_that_a_job_lacks(service, client, small, words):
    model = client.upload("model", small.model)
    job = client.wait(client.submit({"kind": "partition", "model": model.id, "ops": ["Gemm"]}).id)
    url, query = f"{service.url}/v1/jobs/{job.id}/report", {"format": "html"}
    del query[quoted(detail(httpx.get(url, params=query), words), "")]
    assert "partitions" in httpx.get(url, params=query).json()


@covers("Name that site in")
def test_a_page_of_another_site(service, tmp_path, words):
    origin = {"Origin": "https://tools.example"}
    message = detail(httpx.get(f"{service.url}/v1/jobs", headers=origin), words)
    variable = {re.search(r"QUANTRY_\w+", message)[0]: origin["Origin"]}
    with serving(tmp_path / "data", QUANTRY_DEVICES="cpu", **variable) as served:
        assert httpx.get(f"{served.url}/v1/jobs", headers=origin).status_code == 200


@covers("Cannot write in")
def test_a_cache_folder_that_cannot_be_made(store, store_settings, tmp_path, words):
    (tmp_path / "file").touch()
    variables = {
        "QUANTRY_REDIS_URL": store_settings.redis_url,
        "QUANTRY_STORAGE_URL": store_settings.storage_url,
        "QUANTRY_CACHE_DIR": str(tmp_path / "file/cache"),
    }
    command = [*QUANTRY, "worker", "--device", "cpu"]
    with running(command, variables, stderr=subprocess.PIPE, text=True) as refused:
        message = refused.stderr.read()
    variables[re.search(rf"{words}.*(QUANTRY_\w+)", message)[1]] = str(tmp_path / "cache")
    with running(command, variables):
        until(store.workers.alive)
