"""The entry point of a worker's process, which `quantry worker` becomes."""

import logging
import os
import secrets
import socket
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

import billiard.pool
from celery import signals
from celery.exceptions import SecurityWarning
from redis import RedisError

from quantry.cli.failures import exit_statuses
from quantry.errors import InputError
from quantry.hosting import logs
from quantry.hosting.engine_version import engine_version
from quantry.hosting.lifetime import hide_environment
from quantry.hosting.settings import Settings, load_settings
from quantry.schemas.devices import parse_devices, routes_served
from quantry.schemas.worker import Worker
from quantry.store import Store
from quantry.store.blobs import StorageError
from quantry.store.queue import WAKE_TASK, celery_app, queue_name
from quantry_workers.cores import physical_cores
from quantry_workers.devices import find_devices
from quantry_workers.engine_process import ForkServer
from quantry_workers.limits import job_memory_bytes, memory_bytes
from quantry_workers.supervisor import supervise

# Judgements, not tuned: a stop is prompt, and an outage does not make a worker spin.
_LEAVE_SECONDS = 0.5
_OUTAGE_PAUSE_SECONDS = 1

_log = logging.getLogger("quantry_workers.worker")


@cache
def _fork_server() -> ForkServer:
    """Return this pool process's own fork server, starting it at the first call."""
    return ForkServer()


def take_job(worker: Worker) -> None:
    """Claim a queued job, if there is one, and see it to its end.

    This runs in a pool process, which opens the stores itself: obstore does not survive a fork.
    """
    _fork_server().await_ready()
    settings = load_settings()
    try:
        store = Store(settings)
        store.blobs.check()
    except StorageError as error:  # jobs are safer in the queue, and the reaper will call again
        _log.warning("Waiting for the storage. %s", error.message)
        time.sleep(_OUTAGE_PAUSE_SECONDS)
        return
    with store.redis, suppress(RedisError):  # the reaper makes up for a wasted message
        if lease := store.queue.claim(worker):
            with logs.context(job_id=lease.job.id, project=lease.project):
                supervise(lease, store, settings, _fork_server())


class Presence(threading.Thread):
    """A thread that keeps a worker listed, and hands its jobs back once it has to stop."""

    def __init__(self, worker: Worker, settings: Settings) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self._worker = worker
        self._store = Store(settings)
        self._pause = settings.lease_seconds / 4
        self._drain_seconds = settings.drain_seconds

    def run(self) -> None:
        while not self.stopping.is_set():
            with suppress(RedisError):
                self._store.workers.announce(self._worker)
            self.stopping.wait(self._pause)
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


def _check_cache(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = f"Cannot write in {folder}: {error.strerror}. Set QUANTRY_CACHE_DIR to another."
        raise InputError("bad_cache_folder", message) from error


def main() -> None:
    hide_environment()
    settings = load_settings()
    logs.configure(settings)
    _check_cache(settings.cache_dir)
    devices = find_devices(parse_devices(settings.devices))
    worker = Worker(
        id=f"{socket.gethostname()}-{secrets.token_hex(4)}",
        devices=list(devices),
        hardware=list(devices.values()),
        concurrency=settings.concurrency,
        cores=sum(map(len, physical_cores())) or os.cpu_count() or 1,
        memory_bytes=memory_bytes(),
        job_seconds=settings.job_seconds,
        job_memory_bytes=job_memory_bytes(settings),
        release=version("quantry"),
        engine=engine_version(),
        started_at=datetime.now(UTC),
    )
    _log.info("%s offers %s", worker.id, ", ".join(worker.devices))
    presence = Presence(worker, settings)
    app = celery_app(settings.redis_url)

    def wake() -> None:
        take_job(worker)

    app.task(wake, name=WAKE_TASK)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # or Celery sets up its own
    signals.worker_process_init.connect(lambda **_: _fork_server(), weak=False)
    signals.worker_ready.connect(lambda **_: presence.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: presence.stopping.set(), weak=False)
    # As root, Celery advises an option that `quantry worker` does not have.
    warnings.simplefilter("ignore", SecurityWarning)
    # A stopping Celery forgets a message that the pool has not accepted yet. The pool then waits
    # for its result to be read, in tenths of a second, by default for 30 s. Ours say nothing.
    billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 10
    app.Worker(
        hostname=f"quantry@{worker.id}",
        queues=[queue_name(route) for route in routes_served(worker.devices)],
        pool_cls="prefork",
        concurrency=settings.concurrency,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    ).start()
    presence.leave()


if __name__ == "__main__":
    with exit_statuses(), suppress(KeyboardInterrupt):
        main()
