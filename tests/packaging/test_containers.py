"""No image is built here, so these check what the files name against the real thing."""

import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest
import yaml

from quantry import Client, QuantryError
from quantry.cli.redis_server import find_redis
from tests.harness import QUANTRY, ROOT, free_port, running, until
from tests.small_models import submit

DOCKERFILE = (ROOT / "Dockerfile").read_text()
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_the_image_copies_what_exists_and_drops_root():
    admitted = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    sources = " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE)).split()
    assert {"quantry", "service", "workers"} < set(sources)
    for source in sources:
        assert (ROOT / source).exists() and source.split("/")[0] in admitted
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1]) > 0


def test_only_the_gpu_profile_builds_the_gpu_stage():
    stages = re.findall(r"^FROM \S+ AS (\S+)", DOCKERFILE, re.MULTILINE)
    gpu = SERVICES["gpu-worker"]
    assert stages[-1] == "cpu" and gpu["build"]["target"] in stages[:-1]
    profiles = {name: one["profiles"] for name, one in SERVICES.items() if "profiles" in one}
    assert profiles == {"gpu-worker": ["gpu"], "seaweedfs": ["s3"]}
    assert gpu["environment"] == SERVICES["worker"]["environment"]


def resolved(**variables):
    """Each service's variables, as Compose itself works them out. Every command starts so."""
    program = shutil.which("docker-compose")
    assert program, "This test needs Compose: put `docker-compose` on PATH."
    command = [program, "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command, cwd=ROOT, env=variables))["services"]
    assert not any(service.get("init") for service in services.values())
    return {name: service.get("environment", {}) for name, service in services.items()}


@pytest.mark.slow
def test_compose_reads_its_file_without_a_key_and_gives_one_to_the_api_alone():
    assert not resolved()["api"].get("QUANTRY_API_KEY")
    given = resolved(QUANTRY_API_KEY="secret")
    assert [name for name in given if "secret" in given[name].values()] == ["api"]


@pytest.mark.slow
def test_compose_points_at_its_own_s3_server_or_at_any_other():
    own = resolved(S3_SECRET="chosen")
    assert own["api"]["AWS_ENDPOINT"] == "http://seaweedfs:8333"
    assert {own[name]["AWS_SECRET_ACCESS_KEY"] for name in ("api", "seaweedfs")} == {"chosen"}
    names = ("ENDPOINT", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "ALLOW_HTTP")
    other = {f"AWS_{name}": f"my {name}" for name in names} | {"QUANTRY_STORAGE_URL": "s3://mine"}
    given = resolved(**other)
    assert all(other.items() <= given[name].items() for name in ("api", "worker", "gpu-worker"))


@pytest.mark.slow
def test_composes_api_does_not_start_without_a_key(store, store_settings):
    variables = {"QUANTRY_REDIS_URL": store_settings.redis_url, "QUANTRY_API_KEY": ""}
    variables |= {"QUANTRY_STORAGE_URL": store_settings.storage_url}
    variables |= {"QUANTRY_PORT": str(free_port())}
    command = [*QUANTRY, *SERVICES["api"]["command"][1:]]
    with running(command, variables, stderr=subprocess.PIPE, text=True) as api:
        assert api.wait(60) == 2 and "key_required" in api.stderr.read()


@pytest.mark.slow
def test_composes_commands_and_variables_run_a_job(tmp_path, small):
    redis_port, api_port = free_port(), free_port()
    here = {
        "QUANTRY_REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
        "QUANTRY_STORAGE_URL": (tmp_path / "blobs").as_uri(),
        "QUANTRY_API_KEY": "secret",
    }
    url = f"http://127.0.0.1:{api_port}"

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/readyz").is_success

    with ExitStack() as stack:
        redis = [find_redis(), *SERVICES["redis"]["command"][1:], "--bind", "127.0.0.1"]
        stack.enter_context(running([*redis, "--port", str(redis_port)], cwd=tmp_path))
        for role in ("api", "worker"):
            words = [word.replace("0.0.0.0", "127.0.0.1") for word in SERVICES[role]["command"]]
            # The S3 tests try the others, which a folder does not need.
            given = SERVICES[role]["environment"].items()
            names = [name for name, value in given if value or name in here]
            variables = {name: here[name] for name in names if not name.startswith("AWS_")}
            variables["QUANTRY_CACHE_DIR"] = str(tmp_path / "cache")
            variables["QUANTRY_PORT"] = str(api_port)
            stack.enter_context(running([*QUANTRY, *words[1:]], variables))
        until(ready)
        with Client(url) as stranger, pytest.raises(QuantryError, match="Bearer"):
            stranger.upload("dataset", small.data)
        with Client(url, "secret") as client:
            assert client.job(submit(client, small.model, small.data).id, wait=120).verdict
