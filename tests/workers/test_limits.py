import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from quantry.engine.compute import parallel
from quantry.hosting import cgroups
from quantry.hosting.cgroups import memory_bytes, usable_cores
from quantry.hosting.settings import Settings
from quantry_workers.failures import JobFailure
from quantry_workers.limits import JobLimits, Meter, job_memory_bytes
from tests.harness import running, until

V1_NONE = 9223372036854771712
HOG = "import sys; held = b'x' * 200_000_000; print(flush=True); sys.stdin.read()"


def machine(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"memory.max": 1000}, 1000),
        ("0::/", {"memory.max": "max"}, None),
        ("0::/pod/one", {"pod/one/memory.max": "max", "pod/memory.max": 2000}, 2000),
        ("0::/mine", {"mine/memory.max": 3000, "other/memory.max": 1}, 3000),
        ("4:memory:/docker/a\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 4000}, 4000),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": V1_NONE}, None),
    ],
)
def test_a_cgroups_limit_counts(tmp_path, membership, files, expected):
    root = machine(tmp_path, membership, files)
    assert memory_bytes(root) == (expected or psutil.virtual_memory().total)


def v1_quota(group, quota):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "25000 100000"}, 1),
        ("0::/", {"cpu.max": "125000 50000"}, 2),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/pod/one", {"pod/one/cpu.max": "800000 100000", "pod/cpu.max": "300000 100000"}, 3),
        ("3:cpu,cpuacct:/docker/a\n0::/", v1_quota("", 400_000), 4),
        ("3:cpu:/a", v1_quota("a/", 500_000) | v1_quota("", -1), 5),
        ("3:cpu:/a\n2:cpuset:/b", v1_quota("a/", -1) | v1_quota("b/", 100_000), 64),
    ],
)
def test_a_cpu_quota_counts(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cores(machine(tmp_path, membership, files)) == expected


def test_the_engine_starts_no_more_threads_than_the_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cgroups, "_cpu_quotas", lambda _: [3.0])

    def thread(_):
        time.sleep(0.01)
        return threading.get_ident()

    assert len(set(parallel.ordered_map(thread, range(20)))) <= parallel.cores() == 3


def test_concurrent_jobs_divide_the_memory_unless_it_is_set():
    stores = {"redis_url": "unix://unused", "storage_url": "unused", "concurrency": 4}
    assert job_memory_bytes(Settings(**stores)) == pytest.approx(0.9 * memory_bytes() / 4)
    assert job_memory_bytes(Settings(**stores, job_memory_bytes=7)) == 7


def test_the_memory_of_descendants_counts():
    command = ["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", HOG]
    with running(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        meter = Meter(psutil.Process(shell.pid), JobLimits(600, 100_000_000, None))
        with pytest.raises(JobFailure, match="100 MB"):
            until(meter.check)


def test_a_process_that_works_has_not_stalled():
    meter = Meter(psutil.Process(), JobLimits(600, 1 << 50, stall_seconds=1e-6))
    for _ in range(3):
        goal = psutil.Process().cpu_times().user + 0.15
        while psutil.Process().cpu_times().user < goal:
            sum(range(100_000))
        meter.check()
    with pytest.raises(JobFailure, match="no CPU time"):
        until(meter.check)
