"""Sleeping processes stand in for engines, and the kernel says where each may run."""

import os
from contextlib import ExitStack

import psutil
import pytest

from quantry_workers import cores
from quantry_workers.cores import core_share, physical_cores
from tests.harness import running, until

CORES = physical_cores()
EVERYWHERE = frozenset().union(*CORES)

pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores, on Linux")


@pytest.fixture
def join(tmp_path):
    with ExitStack() as stack:

        def join():
            process = psutil.Process(stack.enter_context(running(["sleep", "600"])).pid)
            stack.callback(process.kill)
            return process, stack.enter_context(core_share(process, tmp_path, CORES))

        yield join


def cpus(process):
    return os.sched_getaffinity(process.pid)


def test_a_lone_job_has_every_core_and_never_waits(join):
    process, share = join()
    share.ask(1)
    assert share.arrange() and cpus(process) == EVERYWHERE == os.sched_getaffinity(0)


def test_others_keep_off_a_whole_core_while_it_is_timed(join):
    (timed, own), (other, theirs) = join(), join()
    own.ask(1)
    assert not own.arrange()
    theirs.arrange()
    until(own.arrange)
    assert cpus(timed) == CORES[-1] and cpus(other) == EVERYWHERE - CORES[-1]
    theirs.ask(1)
    until(theirs.arrange)
    assert cpus(other) == CORES[-2]
    for share in (own, theirs):
        share.ask(0)
    for share in (own, theirs):
        share.arrange()
    assert cpus(timed) == cpus(other) == EVERYWHERE


def test_with_no_core_left_the_others_pause_but_not_for_ever(join, monkeypatch):
    (_, own), (other, theirs) = join(), join()
    own.ask(10_000)
    until(own.arrange)
    theirs.ask(1)
    assert not theirs.arrange()
    until(lambda: other.status() == psutil.STATUS_STOPPED)
    monkeypatch.setattr(cores, "_LONGEST_WAIT_SECONDS", 0)
    assert theirs.arrange()
    until(lambda: other.status() != psutil.STATUS_STOPPED)
