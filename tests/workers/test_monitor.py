"""Real engines, forked from a real fork server."""

import platform
import threading
from contextlib import closing
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import get_args

import psutil
import pytest

from quantry.hosting.settings import Settings
from quantry.schemas.task import JobKind, Task
from quantry_workers.cores import CoreShare
from quantry_workers.engine_process import ForkServer
from quantry_workers.failures import Interruption, JobFailure
from quantry_workers.fork_server import PRELOADED
from quantry_workers.monitor import monitor_engine
from tests.harness import engines, gone, until

SECRETS = ("QUANTRY_API_KEY", "QUANTRY_REDIS_URL", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN")


@pytest.fixture(scope="module")
def fork_server():
    with pytest.MonkeyPatch.context() as patch:
        for name in SECRETS:
            patch.setenv(name, "secret")
        patch.setenv("CUDA_VISIBLE_DEVICES", "1")
        fork_server = ForkServer()
    with closing(fork_server):
        yield fork_server


def own_engines():
    """Not those of a service that other tests have started."""
    children = psutil.Process().children()
    return engines(grandchild for child in children for grandchild in child.children())


@pytest.fixture
def run(fork_server, small, tmp_path):
    """By default profiles a model. `meddle` is given the engine's process once it is at work."""
    numbers = count()

    def run(model, meddle=None, kind="profile", **limits):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        task = Task(kind=kind, model=model, dataset=small.data, output=folder / "out")
        stores = {"redis_url": "unix://unused", "storage_url": "unused"}
        settings = Settings(**stores, cache_dir=tmp_path, **limits)

        pending = [meddle] if meddle else []

        def progress(stage, share):
            if pending:
                pending.pop()(*own_engines())

        fork_server.await_ready()
        try:
            return monitor_engine(task, folder, fork_server, settings, progress, threading.Event())
        except JobFailure as failure:
            return type(failure), failure.error.code

    return run


@pytest.mark.slow
def test_each_bad_model_gets_its_own_reason_and_the_next_job_runs(run, small):
    assert run(small.endless, job_seconds=0.2) == (JobFailure, "time_limit")
    assert run(small.greedy, job_memory_bytes=600_000_000) == (JobFailure, "memory_limit")
    assert run(small.endless, psutil.Process.kill) == (Interruption, "engine_killed")
    stall = run(small.endless, psutil.Process.suspend, stall_seconds=0.3)
    assert stall == (Interruption, "engine_stalled")
    assert not own_engines()
    assert run(small.model, job_memory_bytes=600_000_000).tensors


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Arm does not trap this division")
def test_a_crash_is_told_from_a_kill(run, small):
    assert run(small.crashing) == (Interruption, "engine_crashed")


def test_the_engine_asks_for_a_core_for_each_timing_and_gives_it_back(run, small, monkeypatch):
    asked, ask = [], CoreShare.ask
    monkeypatch.setattr(CoreShare, "ask", lambda *call: (asked.append(call[1]), ask(*call)))
    assert run(small.model, kind="quantize").latency
    assert asked and asked == [1, 0] * (len(asked) // 2)


def test_the_engine_has_no_credentials_and_no_connections(run, small):
    seen = {}

    def look(engine):
        seen.update(environment=engine.environ(), sockets=engine.net_connections("all"))
        seen.update(files=list(Path(engine.cwd()).iterdir()))
        engine.kill()

    run(small.endless, look)
    assert "secret" not in seen["environment"].values()
    assert seen["environment"]["CUDA_VISIBLE_DEVICES"] == "1"
    assert len(seen["sockets"]) == 1 and seen["files"] == []


@pytest.mark.slow
def test_an_engine_dies_with_its_fork_server_which_is_replaced(run, small):
    def kill_fork_server(engine):
        engine.parent().kill()
        until(lambda: gone(engine))

    assert run(small.endless, kill_fork_server) == (Interruption, "engine_killed")
    assert run(small.model).tensors


def test_the_fork_server_preloads_every_kind_of_job():
    assert all(map(find_spec, PRELOADED))
    kinds = [f"quantry.engine.jobs.{kind}" for kind in get_args(JobKind)]
    assert {"quantry_workers.child", *filter(find_spec, kinds)} <= set(PRELOADED)
