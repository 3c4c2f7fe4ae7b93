from itertools import count

import pytest

from quantry.engine.context import Context
from quantry.engine.evaluation import benchmark as latency
from quantry.engine.search import search
from quantry.engine.search.costs import estimate_times


@pytest.fixture(autouse=True)
def _no_real_clock(monkeypatch):
    """Every model ties with the float one, and layers take their estimated times.

    So a search takes the same steps on any machine, however busy.
    """
    ticks = count()
    for clock in ("perf_counter", "thread_time"):
        monkeypatch.setattr(latency, clock, lambda: next(ticks) / 8)
    monkeypatch.setattr(search, "measure_times", _estimated_times)


def _estimated_times(planner, *_):
    return {one: estimate_times(one, load, planner.target) for one, load in planner.work.items()}


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path)
