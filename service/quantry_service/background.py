"""The background tasks of every API replica. Each is safe to run in several replicas at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial

from redis import RedisError

from quantry.hosting import logs
from quantry.hosting.settings import Settings
from quantry.store import Store
from quantry.store.blobs import StorageError
from quantry.store.live import Live
from quantry.store.records import projects
from quantry.store.retention import expire
from quantry_service.webhooks import Sender

# The pauses between runs are judgements, not tuned: the first three are short enough that a user
# does not notice them, and the last task walks the whole storage folder.
_PULSE_SECONDS = 0.5
_WEBHOOK_SECONDS = 0.5
_TIDY_SECONDS = 2
_SWEEP_SECONDS = 3600

_log = logging.getLogger(__name__)


async def run_background_tasks(store: Store, live: Live, settings: Settings) -> None:
    """Reap leases, send webhooks, apply retention and empty the trash, until canceled."""
    sender = Sender(store, settings)
    try:
        await asyncio.gather(
            _every(min(1, settings.lease_seconds / 4), partial(asyncio.to_thread, _reap, store)),
            _every(_PULSE_SECONDS, live.take_pulse),
            _every(_WEBHOOK_SECONDS, sender.send_due),
            _every(_TIDY_SECONDS, partial(asyncio.to_thread, _tidy, store, settings)),
            _every(_SWEEP_SECONDS, partial(asyncio.to_thread, store.blobs.sweep)),
        )
    finally:
        await sender.close()


def _reap(store: Store) -> None:
    for id in store.queue.reap():
        with logs.context(job_id=id):
            _log.warning("The job's lease ran out.")
    store.queue.wake()


def _tidy(store: Store, settings: Settings) -> None:
    if (days := settings.retention_days) and (count := expire(store.redis, timedelta(days))):
        _log.info("Deleted %d jobs and uploads that were past retention.", count)
    for project in projects(store.redis):
        store.trash.empty(project)


async def _every(seconds: float, task: Callable[[], Awaitable[None]]) -> None:
    failing = False
    while True:
        try:
            await task()
            failing = False
        except (RedisError, StorageError) as error:
            if not failing:  # once an outage
                _log.warning("A background task must wait: %s", error)
            failing = True
        except Exception:  # whatever went wrong, jobs still need their reaper
            _log.exception("A background task failed.")
        await asyncio.sleep(seconds)
