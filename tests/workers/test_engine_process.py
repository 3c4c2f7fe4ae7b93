import threading

import psutil
import pytest

from quantry.schemas.recipe import Recipe
from quantry.schemas.task import Task
from quantry.settings import Settings
from workers.engine_process import Failure, Interruption, child_environment, run_in_child


@pytest.mark.parametrize(
    ("limit", "code"),
    [({"job_seconds": 0.2}, "time_limit"), ({"job_memory_bytes": 20_000_000}, "memory_limit")],
)
def test_a_limit_ends_the_job_and_its_process(small, tmp_path, limit, code):
    task = Task(
        kind="profile",
        recipe=Recipe(),
        model=small.endless,
        dataset=small.data,
        output=tmp_path / "profile.json",
    )
    settings = Settings(redis_url="unix://unused", storage_url="unused", **limit)
    before = psutil.Process().children()
    with pytest.raises(Failure) as raised:
        run_in_child(task, tmp_path, settings, lambda *_: None, threading.Event())
    assert raised.value.error.code == code and not isinstance(raised.value, Interruption)
    assert psutil.Process().children() == before


def test_the_child_gets_no_credentials(monkeypatch, tmp_path):
    for name in ("QUANTRY_API_KEY", "QUANTRY_REDIS_URL", "AWS_SECRET_ACCESS_KEY", "HF_TOKEN"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/cache")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    environment = child_environment(tmp_path)
    assert "secret" not in environment.values()
    assert (environment["NUMBA_CACHE_DIR"], environment["TMPDIR"]) == ("/cache", str(tmp_path))
    assert environment["CUDA_VISIBLE_DEVICES"] == "1"
