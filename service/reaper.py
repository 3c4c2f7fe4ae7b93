"""The chores that every API replica does in the background."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from redis import RedisError

from quantry.store import Store

_SWEEP_SECONDS = 3600

_log = logging.getLogger(__name__)


async def keep_order(store: Store, lease_seconds: float) -> None:
    await asyncio.gather(
        _every(min(1, lease_seconds / 4), partial(_reap, store)),
        _every(_SWEEP_SECONDS, store.blobs.sweep),
    )


def _reap(store: Store) -> None:
    for id in store.queue.reap():
        _log.warning("The lease on %s ran out.", id)
    store.queue.wake()


async def _every(seconds: float, chore: Callable[[], None]) -> None:
    while True:
        try:
            await asyncio.to_thread(chore)
        except RedisError as error:
            _log.warning("Redis does not answer: %s", error)
        except Exception:  # whatever went wrong, jobs still need their reaper
            _log.exception("A chore failed.")
        await asyncio.sleep(seconds)
