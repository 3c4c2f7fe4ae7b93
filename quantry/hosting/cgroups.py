"""The CPUs and the memory that a container or a systemd unit allows this process."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_ROOT = Path("/")


def usable_cores(root: Path = _ROOT) -> int:
    """Return how many threads can run at full speed, given the affinity and any CPU quota."""
    bound = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # Rounded down, because a quota that runs out stops every thread until its next period.
    return max(1, int(min([bound or 1, *_cpu_quotas(root)])))


def memory_bytes(root: Path = _ROOT) -> int:
    """Return the machine's memory, or less where a container or a systemd unit allows less."""
    limits = [psutil.virtual_memory().total]
    for folder, unified in _groups(root, "memory"):
        name = "memory.max" if unified else "memory.limit_in_bytes"
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int((folder / name).read_text()))
    return min(limits)


@cache
def _cpu_quotas(root: Path) -> list[float]:
    """Return each quota that binds this process, as a number of CPUs."""
    quotas = []
    for folder, unified in _groups(root, "cpu"):
        names = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((folder / one).read_text() for one in names).split())
            if quota > 0:  # cgroup v1 writes -1 for none
                quotas.append(quota / period)
    return quotas


def _groups(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """Yield the folder of each group that limits this process, and whether it is of cgroup v2.

    Each ancestor's limit binds too, and a container sees its own group as the topmost.
    """
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # Where controllers share a mount, as in `cpu,cpuacct`, each name links to it.
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                group = Path(path.lstrip("/"))
                for part in (group, *group.parents):
                    yield mount / part, not controllers


def own_memory(process: psutil.Process) -> int:
    """Return a process's memory without its mapped files, which the system can always drop."""
    found = process.memory_info()
    return int(found.rss - getattr(found, "shared", 0))
