import pytest

from quantry.engine import testbed
from quantry.engine.context import Context


@pytest.fixture(autouse=True)
def _brief_timing(monkeypatch):
    """Latency is still measured, but no test asserts on it, so none need wait for precision."""
    race = testbed.race
    monkeypatch.setattr(
        testbed, "race", lambda sessions, feed, _, threads: race(sessions, feed, 0.02, threads)
    )


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path)
