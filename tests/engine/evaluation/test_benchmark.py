from contextlib import contextmanager
from contextvars import copy_context

import numpy as np
import pytest

from quantry.engine.compute.clock import Clock
from quantry.engine.compute.quiet_cores import keep_quiet
from quantry.engine.evaluation.benchmark import time_in_turns


class Machine:
    """A clock that only runs advance, on a machine that other work slows now and then."""

    def __init__(self, busy):
        self.now, self.busy, self.random = 0.0, busy, np.random.default_rng(0)
        self.worked = 0.0
        self.clock = Clock(lambda: self.now, lambda: self.worked)

    def session(machine, seconds):
        class Session:
            def run(self, feed):
                interrupted = machine.random.random() < machine.busy
                machine.now += seconds * (1 + interrupted * machine.random.exponential(2))
                machine.worked += seconds

        return Session()


@pytest.fixture
def machine():
    return Machine(busy=0)


def test_a_busy_machine_does_not_move_the_ratio(machine):
    machine.busy = 0.4
    own, same, twice = time_in_turns(
        [machine.session(s) for s in (0.01, 0.01, 0.005)], {}, 3, machine.clock
    )
    assert own.speedup == 1
    assert same.interval[0] < 1 < same.interval[1]
    assert (twice.speedup, twice.ms) == pytest.approx((2, 5), rel=0.02)


def test_a_slow_model_that_always_waits_for_a_core_is_timed_by_its_thread(machine):
    machine.busy = 1
    _, found = time_in_turns(
        [machine.session(0.8), machine.session(0.5)], {}, 1.2, machine.clock, inline=True
    )
    assert (found.float_ms, found.ms) == pytest.approx((800, 500))
    assert found.interval == pytest.approx((1.6, 1.6), rel=0.02)


@pytest.mark.parametrize(("seconds", "most"), [(1e-5, 0.1), (5, 30)])
def test_tiny_and_slow_models_both_stop_soon(machine, seconds, most):
    time_in_turns([machine.session(seconds), machine.session(seconds)], {}, 1.2, machine.clock)
    assert machine.now <= most


def test_four_times_the_work_takes_four_times_as_long(machine):
    machine.busy = 0.2
    _, found = time_in_turns(
        [machine.session(0.004), machine.session(0.001)], {}, 1.2, machine.clock, threads=3
    )
    assert (found.float_ms, found.ms, found.speedup) == pytest.approx((4, 1, 4), rel=0.02)
    assert found.interval[0] < found.speedup < found.interval[1]
    assert found.threads == 3


def test_every_run_is_made_while_the_cores_are_kept_quiet(machine):
    asked = []

    @contextmanager
    def quiet(threads):
        start = machine.now
        yield
        asked.append((threads, machine.now - start))

    context = copy_context()
    context.run(keep_quiet.set, quiet)
    context.run(time_in_turns, [machine.session(0.01)] * 2, {}, 1, machine.clock, threads=2)
    assert asked == [(2, machine.now)]
