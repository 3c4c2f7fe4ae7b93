import subprocess
import sys

import psutil
import pytest

from quantry.hosting.settings import Settings
from quantry_workers.failures import JobFailure
from quantry_workers.limits import JobLimits, Meter, job_memory_bytes, memory_bytes
from tests.harness import running, until

V1_NONE = 9223372036854771712
HOG = "import sys; held = b'x' * 200_000_000; print(flush=True); sys.stdin.read()"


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
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_bytes(tmp_path) == (expected or psutil.virtual_memory().total)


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
