"""The names that an installation claims, and those that other releases and operators rely on."""

import json
import logging
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from quantry.cli.launcher import ROLES
from quantry.hosting import logs
from quantry.schemas.job import ConformanceRequest
from quantry.store.queue import WAKE_TASK, queue_name
from quantry_service import background, problems, tracing, webhooks
from quantry_workers import cache, devices, supervisor, transfers, worker
from tests.harness import ROOT

RELEASED_LOGGERS = {
    "service.chores": background,
    "service.problems": problems,
    "service.tracing": tracing,
    "service.webhooks": webhooks,
    "workers.cache": cache,
    "workers.devices": devices,
    "workers.supervisor": supervisor,
    "workers.transfers": transfers,
    "workers.worker": worker,
}


@pytest.mark.slow
def test_the_wheel_leaves_the_names_service_and_workers_to_the_user(tmp_path):
    # The tests' own environment has no pip if uv made it.
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "builder"], check=True)
    pip = [tmp_path / "builder/bin/pip", "wheel", "--quiet", "--no-deps", "--wheel-dir"]
    subprocess.run([*pip, tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    names = {path.name for path in (tmp_path / "installed").iterdir() if not path.suffix}
    assert names == {"quantry", "quantry_service", "quantry_workers"}
    for folder in ("dashboard/static", "reference"):
        source = ROOT / "service/quantry_service" / folder
        for file in (one for one in source.rglob("*.*") if one.suffix != ".pyc"):
            shipped = tmp_path / "installed/quantry_service" / folder / file.relative_to(source)
            assert shipped.read_bytes() == file.read_bytes()
    for name in ("service", "workers"):
        (tmp_path / "own" / name).mkdir(parents=True)
        (tmp_path / "own" / name / "__init__.py").write_text("WHOSE = 'mine'")
    script = (
        "import sys; sys.path[:0] = ['installed', 'own'];"
        "import quantry_service.api, quantry_workers.worker, service, workers;"
        "print(service.WHOSE, workers.WHOSE, 'installed' in quantry_service.__file__)"
    )
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == ["mine", "mine", "True"]


def test_the_roles_name_modules_that_exist():
    assert all(find_spec(command[-1]) for command in ROLES.values())


def test_a_released_worker_understands_the_message_that_wakes_it(store):
    store.jobs.submit("default", ConformanceRequest(devices=["cpu"]))
    store.queue.wake()
    assert (WAKE_TASK, queue_name("cpu")) == ("quantry.take_job", "quantry:wake:cpu")
    headers = json.loads(store.redis.lpop("quantry:wake:cpu"))["headers"]
    assert (headers["task"], headers["argsrepr"]) == ("quantry.take_job", "()")


def test_log_lines_keep_their_released_logger(store_settings, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    logs.configure(store_settings.model_copy(update={"log_format": "json"}))
    for module in RELEASED_LOGGERS.values():
        module._log.info("A line.")
    lines = map(json.loads, capsys.readouterr().err.splitlines())
    assert [line["logger"] for line in lines] == [*RELEASED_LOGGERS]
