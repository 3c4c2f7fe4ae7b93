"""Starting where nothing but a temporary folder can be written, and where the engine is broken."""

import os
import shutil
import subprocess
import tempfile

import psutil
import pytest

from quantry import Client
from quantry.hosting.user_cache import user_cache
from quantry.schemas.job import ConformanceRequest
from tests.harness import QUANTRY, ROOT, UNPRIVILEGED, gone, running, serving, until
from tests.small_models import submit

PACKAGES = ("quantry", "service/quantry_service", "workers/quantry_workers")
# Stands in for an installation that is damaged: while the file exists, numba cannot be imported.
SABOTAGE = "import os, sys\nif os.path.exists({!r}): sys.modules['numba'] = None"


@pytest.fixture
def read_only(tmp_path):
    """The variables of a user who can write neither at home nor in the installation."""
    locked, ignored = tmp_path / "locked", shutil.ignore_patterns("__pycache__")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, locked / package.split("/")[-1], ignore=ignored)
    (tmp_path / "tmp").mkdir()
    subprocess.run(["chmod", "-R", "a-w", locked], check=True)
    yield {
        **dict.fromkeys(("HOME", "PYTHONPATH"), str(locked)),
        **dict.fromkeys(("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "QUANTRY_CACHE_DIR"), ""),
        "TMPDIR": str(tmp_path / "tmp"),
    }
    assert not list(locked.rglob("__pycache__")), "it was writable after all"
    subprocess.run(["chmod", "-R", "u+w", locked], check=True)


@pytest.mark.slow
def test_a_service_runs_jobs_with_a_read_only_home_and_installation(
    read_only, tmp_path, small, store, redis_url
):
    variables = read_only | {"QUANTRY_DEVICES": "cpu", "QUANTRY_REDIS_URL": redis_url}
    with (
        serving(tmp_path / "state", [*UNPRIVILEGED, *QUANTRY], tmp_path, **variables) as served,
        Client(served.url) as client,
    ):
        assert client.job(submit(client, small.model, small.data).id, wait=150).verdict == "passed"
        assert list(served.data.rglob("*.nbi")), "the next job would compile its loops again"


@pytest.mark.slow
def test_so_does_the_command_line(read_only, tmp_path, small):
    command = [*UNPRIVILEGED, *QUANTRY, "quantize", small.model, "--scheme", "w8", "-o", "q.onnx"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | read_only, check=True)
    assert (tmp_path / "q.onnx").stat().st_size < small.model.stat().st_size


def test_a_spare_cache_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    spare = user_cache()
    assert spare.parent == tmp_path and user_cache() == spare
    spare.chmod(0o777)
    assert user_cache() != spare


@pytest.fixture
def breakable(store, store_settings, tmp_path):
    """The variables of a worker, and a file that keeps its engine from loading."""
    (tmp_path / "sitecustomize.py").write_text(SABOTAGE.format(str(tmp_path / "broken")))
    names = ("redis_url", "storage_url", "cache_dir")
    variables = {f"QUANTRY_{name.upper()}": str(getattr(store_settings, name)) for name in names}
    variables |= {"PYTHONPATH": str(tmp_path), "QUANTRY_DEVICES": "cpu"}
    return variables, tmp_path / "broken"


@pytest.mark.slow
def test_a_worker_whose_engine_cannot_load_is_never_listed_and_exits(breakable, store, tmp_path):
    variables, broken = breakable
    # Only for the fork server, since the check of the devices comes first and must pass.
    with (tmp_path / "sitecustomize.py").open("a") as script:
        script.write(
            "\nif 'quantry_workers.fork_server' not in sys.orig_argv: sys.modules.pop('numba')"
        )
    broken.touch()
    with (
        (tmp_path / "log").open("w") as log,
        running([*QUANTRY, "worker"], variables, stderr=log) as worker,
    ):
        until(lambda: store.workers.alive() or worker.poll() is not None, 120)
        assert (store.workers.alive(), worker.poll()) == ([], 3)
    assert "cannot load the engine" in (tmp_path / "log").read_text()


@pytest.mark.slow
def test_a_worker_whose_engine_breaks_later_leaves_its_jobs_to_others(breakable, store):
    variables, broken = breakable
    with running([*QUANTRY, "worker"], variables) as worker:
        until(store.workers.alive, 120)
        broken.touch()
        family = psutil.Process(worker.pid).children(recursive=True)
        (fork_server,) = (one for one in family if "quantry_workers.fork_server" in one.cmdline())
        fork_server.kill()
        until(lambda: gone(fork_server))
        job = store.jobs.submit("default", ConformanceRequest(devices=["cpu"]))
        store.queue.wake()
        assert worker.wait(120) == 3 and store.workers.alive() == []
    job = store.jobs.get("default", job.id)
    assert (job.status, job.attempt) == ("queued", 0)
