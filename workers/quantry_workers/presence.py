"""Keeping a worker listed for as long as it can run jobs, and no longer."""

import mmap
import os
import signal
import threading
import time
from contextlib import suppress

from redis import RedisError

from quantry.hosting.settings import Settings
from quantry.schemas.worker import Worker
from quantry.store import Store

# Judgements, not tuned: a start and a stop are both prompt.
_LOAD_POLL_SECONDS = 0.05
_LEAVE_SECONDS = 0.5


class SharedFlag:
    """A flag that a process shares with those that it forks later."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 1)

    def set(self) -> None:
        self._memory[0] = 1

    def is_set(self) -> bool:
        return bool(self._memory[0])


class Presence(threading.Thread):
    """A thread that lists a worker once its engine has loaded, and hands jobs back at its stop."""

    def __init__(self, worker: Worker, settings: Settings) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self.engine_loaded = SharedFlag()
        self.engine_broken = SharedFlag()
        """Set by a pool process that cannot load the engine. The worker then stops."""
        self._worker = worker
        self._store = Store(settings)
        self._pause = settings.lease_seconds / 4
        self._drain_seconds = settings.drain_seconds

    def run(self) -> None:
        while not self.stopping.is_set():
            if self.engine_broken.is_set():
                os.kill(os.getpid(), signal.SIGTERM)
                break
            if loaded := self.engine_loaded.is_set():
                with suppress(RedisError):
                    self._store.workers.announce(self._worker)
            self.stopping.wait(self._pause if loaded else _LOAD_POLL_SECONDS)
        # Celery takes no more messages now, and exits as soon as the running jobs have ended.
        with suppress(RedisError):
            self._store.workers.withdraw(self._worker.id)
        time.sleep(self._drain_seconds)
        # Each supervisor finds its lease gone, stops its engine and returns, so Celery can exit.
        # Until it has, a message that was already on its way may still claim a job.
        while True:
            self.leave()
            time.sleep(_LEAVE_SECONDS)

    def leave(self) -> None:
        with suppress(RedisError):
            self._store.workers.withdraw(self._worker.id)
            self._store.queue.hand_back(self._worker.id)
