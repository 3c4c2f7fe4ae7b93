"""The entry point of a worker's process, which `quantry worker` becomes."""

import logging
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

from quantry.catalog.devices import BUILT_IN_DEVICES
from quantry.cli.failures import exit_statuses
from quantry.errors import InputError, QuantryError
from quantry.hosting import logs
from quantry.hosting.cgroups import memory_bytes, usable_cores
from quantry.hosting.engine_version import engine_version
from quantry.hosting.lifetime import hide_environment
from quantry.hosting.settings import Settings, load_settings
from quantry.schemas.devices import parse_devices, routes_served
from quantry.schemas.worker import Worker
from quantry.store import Store
from quantry.store.blobs import StorageError
from quantry.store.queue import STEP_TASK, WAKE_TASK, celery_app, queue_name
from quantry_workers.cache import BlobCache
from quantry_workers.devices import find_devices
from quantry_workers.engine_process import ForkServer
from quantry_workers.limits import job_memory_bytes
from quantry_workers.presence import Presence
from quantry_workers.steps import take_step
from quantry_workers.supervisor import supervise

# Judgements, not tuned: an outage does not make a worker spin, and a deletion takes effect soon.
_OUTAGE_PAUSE_SECONDS = 1
_PURGE_SECONDS = 5

_log = logging.getLogger("quantry_workers.worker")


@cache
def _fork_server(cache_dir: Path) -> ForkServer:
    """Return this pool process's own fork server, starting it at the first call."""
    return ForkServer(cache_dir.absolute())


def _load_engine(settings: Settings, presence: Presence) -> bool:
    """Return whether this pool process can start an engine, and tell the main process."""
    if not presence.engine_broken.is_set():
        try:
            _fork_server(settings.cache_dir).await_ready()
        except OSError as error:
            _log.error("The fork server cannot start. %s", error)
            presence.engine_broken.set()
        else:
            presence.engine_loaded.set()
            return True
    return False


def take_job(worker: Worker, settings: Settings) -> None:
    """Claim a queued job, if there is one, and see it to its end.

    This runs in a pool process, which opens the stores itself: obstore does not survive a fork.
    """
    try:
        store = Store(settings)
        with store.redis:
            store.probe.check()
            if lease := store.queue.claim(worker):
                with logs.context(job_id=lease.job.id, project=lease.project):
                    supervise(lease, worker, store, settings, _fork_server(settings.cache_dir))
    except RedisError:  # the reaper makes up for a wasted message
        pass
    except StorageError as error:  # jobs are safer in the queue, and the reaper will call again
        _log.warning("Waiting for the storage. %s", error.message)
        time.sleep(_OUTAGE_PAUSE_SECONDS)


def _keep_purging(store: Store, settings: Settings) -> None:
    """Remove deleted uploads from the cache, including those deleted while no worker ran here."""
    cached = BlobCache(settings.cache_dir / "blobs", settings.cache_bytes)
    while True:
        with suppress(RedisError):
            cached.purge(store.uploads.unrecorded)
        time.sleep(_PURGE_SECONDS)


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
    devices = find_devices(parse_devices(settings.devices, agents=False))
    worker = Worker(
        id=f"{socket.gethostname()}-{secrets.token_hex(4)}",
        devices=list(devices),
        hardware=list(devices.values()),
        concurrency=settings.concurrency,
        cores=usable_cores(),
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
        if _load_engine(settings, presence):
            step()  # first, since it holds up another worker
            take_job(worker, settings)

    def step() -> None:
        if set(worker.devices).difference(BUILT_IN_DEVICES):
            take_step(worker, settings)

    def begin(**_: object) -> None:
        presence.start()
        if (store := Store(settings)).blobs.folder is None:  # files in a folder are not cached
            threading.Thread(target=_keep_purging, args=(store, settings), daemon=True).start()

    app.task(wake, name=WAKE_TASK)
    app.task(step, name=STEP_TASK)
    signals.setup_logging.connect(lambda **_: None, weak=False)  # or Celery sets up its own
    signals.worker_process_init.connect(lambda **_: _load_engine(settings, presence), weak=False)
    signals.worker_ready.connect(begin, weak=False)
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
    if presence.engine_broken.is_set():
        message = "This worker has stopped, because it cannot load the engine. See the lines above."
        raise QuantryError("start_failed", message)


if __name__ == "__main__":
    with exit_statuses(), suppress(KeyboardInterrupt):
        main()
