"""Runs a worker: what `quantry worker` becomes."""

import logging
import os
import secrets
import socket
import threading
import time
import warnings
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version

import psutil
from celery import signals
from celery.exceptions import SecurityWarning
from redis import RedisError

from quantry.cli.failures import exit_statuses
from quantry.schemas.devices import parse_devices, routes_served
from quantry.schemas.worker import Worker
from quantry.settings import Settings, load_settings
from quantry.store import Store
from quantry.store.queue import WAKE_TASK, celery_app, queue_name
from workers.devices import find_devices
from workers.supervisor import supervise

_LEAVE_SECONDS = 0.5
_LOG_FORMAT = "%(asctime)s worker %(levelname)s %(message)s"

_log = logging.getLogger("workers.worker")


def take_job(worker: Worker) -> None:
    """Runs in a pool process, which opens the stores itself: obstore does not survive a fork."""
    settings = load_settings()
    store = Store(settings)
    with store.redis, suppress(RedisError):  # the reaper makes up for a wasted message
        if lease := store.queue.claim(worker.devices, worker.id):
            supervise(lease, store, settings)


class Presence(threading.Thread):
    """Keeps a worker listed, and hands its jobs back when it is told to stop."""

    def __init__(self, worker: Worker, settings: Settings) -> None:
        super().__init__(daemon=True)
        self.stopping = threading.Event()
        self._worker = worker
        self._store = Store(settings)
        self._pause = settings.lease_seconds / 4

    def run(self) -> None:
        while not self.stopping.is_set():
            with suppress(RedisError):
                self._store.workers.announce(self._worker)
            self.stopping.wait(self._pause)
        # Each supervisor finds its lease gone, stops its engine and returns, so Celery can exit.
        # Until it has, a message that was already on its way may still claim a job.
        while True:
            self.leave()
            time.sleep(_LEAVE_SECONDS)

    def leave(self) -> None:
        with suppress(RedisError):
            self._store.workers.withdraw(self._worker.id)
            self._store.queue.hand_back(self._worker.id)


def main() -> None:
    logging.basicConfig(format=_LOG_FORMAT)
    logging.getLogger("workers").setLevel(logging.INFO)
    settings = load_settings()
    devices = find_devices(parse_devices(settings.devices))
    worker = Worker(
        id=f"{socket.gethostname()}-{secrets.token_hex(4)}",
        devices=list(devices),
        hardware=list(devices.values()),
        concurrency=settings.concurrency,
        cores=os.cpu_count() or 1,
        memory_bytes=psutil.virtual_memory().total,
        release=version("quantry"),
        started_at=datetime.now(UTC),
    )
    _log.info("%s offers %s", worker.id, ", ".join(worker.devices))
    presence = Presence(worker, settings)
    app = celery_app(settings.redis_url)

    def wake() -> None:
        take_job(worker)

    app.task(wake, name=WAKE_TASK)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # or Celery sets up its own
    signals.worker_ready.connect(lambda **_: presence.start(), weak=False)
    signals.worker_shutting_down.connect(lambda **_: presence.stopping.set(), weak=False)
    # As root, Celery advises an option that `quantry worker` does not have.
    warnings.simplefilter("ignore", SecurityWarning)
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
