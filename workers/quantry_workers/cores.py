"""Sharing a machine's cores among jobs, so that none disturbs another's measurement of latency.

Every engine runs on all cores, but for those that another has reserved while it times a model. A
reservation is a lock on a file, so it holds between workers and ends with its holder.
"""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

Core = frozenset[int]
"""The logical CPUs of one physical core."""

# Each supervisor looks at the locks twice in this time.
_STEP_ASIDE_SECONDS = 0.1
# A judgement, not tuned: longer than an ordinary timing, but the holder of a core may be frozen or
# timing an endless model.
_LONGEST_WAIT_SECONDS = 60


def physical_cores() -> list[Core]:
    """Return the cores that this process may use, or none where it cannot be bound to cores."""
    if not hasattr(os, "sched_getaffinity"):
        return []
    cores: dict[str, set[int]] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text() if siblings.exists() else str(cpu), set()).add(cpu)
    return [frozenset(cpus) for cpus in cores.values()]


class CoreShare:
    """One engine's place on the machine. Its supervisor calls `arrange` again and again."""

    def __init__(
        self, engine: psutil.Process, locks: Mapping[Core, IO[str]], busy: IO[str]
    ) -> None:
        self._engine = engine
        self._locks = locks
        self._busy = busy
        self._bound = self._everywhere = _cpus([*locks])
        self._held: list[Core] = []
        self._wanted = 0
        self._asked_at = self._reserved_at = self._had_room_at = time.monotonic()
        fcntl.flock(busy, fcntl.LOCK_SH)

    def ask(self, threads: int) -> None:
        """Ask for a core for each of so many threads, or with 0 give the cores back."""
        self._release()
        self._wanted, self._asked_at = min(threads, len(self._locks)), time.monotonic()

    def arrange(self) -> bool:
        """Bind the engine to its cores, and return whether it has those that it asked for to
        itself.
        """
        if not self._locks:
            return True
        now = time.monotonic()
        if self._wanted and not self._held:
            self._reserve()
            self._reserved_at = now
        alone = self._is_alone()
        cpus = self._everywhere if alone else _cpus(self._held or self._free())
        if cpus:
            self._had_room_at = now
        elif now > self._had_room_at + _LONGEST_WAIT_SECONDS:
            cpus = self._everywhere
        self._bind(cpus)
        if self._held:
            return alone or now > self._reserved_at + _STEP_ASIDE_SECONDS
        return now > self._asked_at + _LONGEST_WAIT_SECONDS

    def _reserve(self) -> None:
        """Reserve all the wanted cores or none, so that two jobs never wait for each other."""
        for core in reversed([*self._locks]):  # the first core serves most interrupts
            if len(self._held) < self._wanted and _try(self._locks[core], fcntl.LOCK_EX):
                self._held.append(core)
        if len(self._held) < self._wanted:
            self._release()

    def _release(self) -> None:
        while self._held:
            fcntl.flock(self._locks[self._held.pop()], fcntl.LOCK_UN)

    def _free(self) -> list[Core]:
        free = []
        for core, lock in self._locks.items():
            if _try(lock, fcntl.LOCK_SH):
                fcntl.flock(lock, fcntl.LOCK_UN)
                free.append(core)
        return free

    def _is_alone(self) -> bool:
        alone = _try(self._busy, fcntl.LOCK_EX)
        _try(self._busy, fcntl.LOCK_SH)
        return alone

    def _bind(self, cpus: frozenset[int]) -> None:
        """Bind the engine to these CPUs, or pause it if there are none."""
        if cpus == self._bound:
            return
        with suppress(psutil.Error):
            if cpus:
                for thread in self._engine.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setaffinity(thread.id, cpus)
            if not self._bound:
                self._engine.resume()
            elif not cpus:
                self._engine.suspend()
        self._bound = cpus


@contextmanager
def core_share(engine: psutil.Process, folder: Path, cores: Sequence[Core]) -> Iterator[CoreShare]:
    """Enter an engine among the jobs that share cores through the locks in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        locks = {core: stack.enter_context((folder / str(min(core))).open("a+")) for core in cores}
        yield CoreShare(engine, locks, stack.enter_context((folder / "busy").open("a+")))


def _cpus(cores: Sequence[Core]) -> frozenset[int]:
    return frozenset().union(*cores)


def _try(file: IO[str], kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(file, kind | fcntl.LOCK_NB)
        return True
    return False
