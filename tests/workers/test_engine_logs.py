"""What the engine logs reaches a worker's log, and no command's output."""

import json
import logging
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from quantry.hosting import logs
from quantry.schemas.task import Task
from quantry_workers.engine_process import ForkServer
from quantry_workers.monitor import monitor_engine

# Python imports this at start-up, so the fork server's engine logs as it opens a job's model.
NOISY = """
import logging, sys

def log(event, arguments):
    loaded = "quantry.engine" in sys.modules
    if loaded and event == "open" and str(arguments[0]).endswith("model.onnx"):
        error = KeyError("lost")
        logging.getLogger("quantry.engine.passes").warning("Dropped %s.", "a pass", exc_info=error)
        logging.getLogger("quantry.engine.passes").debug("A detail.")

sys.addaudithook(log)
"""


@pytest.fixture
def noisy(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(NOISY)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.slow
def test_a_workers_log_has_it_with_the_jobs_id(
    noisy, small, store_settings, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging, "captureWarnings", lambda _: None)
    logs.configure(store_settings.model_copy(update={"log_format": "json"}))
    task = Task(kind="profile", model=small.model, dataset=small.data, output=tmp_path / "out")
    with closing(ForkServer()) as server, logs.context(job_id="job_1"):
        server.await_ready()
        monitor_engine(task, tmp_path, server, store_settings, lambda *_: None, threading.Event())
    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines()]
    expected = {"level": "warning", "logger": "quantry.engine.passes", "job_id": "job_1"}
    assert expected.items() <= lines[0].items() and "KeyError" in lines[0]["traceback"]
    assert {line["message"] for line in lines} == {"Dropped a pass."}


@pytest.mark.slow
def test_a_command_does_not_print_it(noisy, small, tmp_path):
    command = [sys.executable, "-m", "quantry", "profile", small.model, "--data", small.data]
    done = subprocess.run([*command, "-o", tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 0 and "Dropped" not in done.stdout + done.stderr
