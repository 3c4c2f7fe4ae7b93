from itertools import count

import pytest

from quantry.engine.compute.clock import Clock, current_clock
from quantry.engine.context import Context


@pytest.fixture(autouse=True)
def _fake_clock():
    """Engine tests use a fake clock, so that their results do not depend on the machine.

    Every model ties with the float one, and layers take their estimated times.
    """
    ticks = count()

    def tick():
        return next(ticks) / 8

    token = current_clock.set(Clock(tick, tick, times_kernels=False))
    yield
    current_clock.reset(token)


@pytest.fixture
def context(tmp_path):
    return Context(tmp_path)
