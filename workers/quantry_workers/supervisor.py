"""One attempt at one job: fetch its inputs, watch the engine, and publish what it made."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from redis import RedisError

from quantry.hosting.settings import Settings
from quantry.schemas.worker import Worker
from quantry.store import Store
from quantry.store.blobs import StorageError
from quantry.store.job_records import artifact_key
from quantry.store.queue import Lease
from quantry_workers.checkpoints import CheckpointMirror
from quantry_workers.engine_process import ForkServer
from quantry_workers.failures import Interruption, JobFailure, disk_full, is_disk_full
from quantry_workers.job_folder import job_folder
from quantry_workers.monitor import monitor_engine
from quantry_workers.relay import Relay
from quantry_workers.transfers import Transfers

# A judgement, not tuned: progress looks live, and a cancel takes effect within a second.
_BEAT_SECONDS = 0.25
_GIVEN_UP = "stopped: the job was canceled or handed back"

_log = logging.getLogger(__name__)


class Heartbeat(threading.Thread):
    """A thread that renews a lease and reports progress, whatever the supervisor is busy with."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(daemon=True)
        self.over = threading.Event()
        """Set when the attempt has ended, or the job is no longer its own."""
        self._lease = lease
        self._state = ("start", 0.0)

    def advance(self, stage: str, share: float) -> None:
        self._state = (stage, max(self._state[1], min(share, 1.0)))

    def run(self) -> None:
        sent, sent_at = None, 0.0
        while not self.over.wait(_BEAT_SECONDS):
            state = self._state
            if state != sent or time.monotonic() - sent_at > min(1, self._lease.seconds / 4):
                with suppress(RedisError):  # the job carries on while Redis restarts
                    if not self._lease.renew(*state):
                        self.over.set()
                    sent, sent_at = state, time.monotonic()


def supervise(
    lease: Lease, worker: Worker, store: Store, settings: Settings, fork_server: ForkServer
) -> None:
    """Make one attempt at a leased job, and record its outcome in Redis."""
    job = lease.job
    _log.info("%s: %s started (attempt %d)", job.id, job.kind, job.attempt)
    heartbeat = Heartbeat(lease)
    heartbeat.start()
    try:
        outcome = _attempt(lease, worker, store, settings, fork_server, heartbeat)
    finally:
        heartbeat.over.set()
        heartbeat.join()
    _log.info("%s: %s", job.id, outcome)


def _attempt(
    lease: Lease,
    worker: Worker,
    store: Store,
    settings: Settings,
    fork_server: ForkServer,
    heartbeat: Heartbeat,
) -> str:
    transfers = Transfers(lease, store, settings, heartbeat.over)
    try:
        with job_folder(lease.job.id) as folder:
            task = transfers.fetch(folder)
            with ExitStack() as stack:
                if task.checkpoints:
                    mirror = CheckpointMirror(lease, store, task.checkpoints, heartbeat.over)
                    stack.enter_context(mirror.running(settings.checkpoint_bytes))
                relay = Relay(lease, worker, store, settings, heartbeat.over)
                stack.callback(relay.close)
                report = monitor_engine(
                    task, folder, fork_server, settings, heartbeat.advance, heartbeat.over, relay
                )
            heartbeat.advance("store", 0)
            result = transfers.publish(task)
        result |= report.model_dump(include={"verdict", "summary"})
        if _insist(lambda: lease.succeed(result, report.model_dump_json())):
            return "succeeded"
        outcome = _GIVEN_UP
    except Exception as exception:
        outcome = _give_up(lease, _as_failure(exception))
    if outcome == _GIVEN_UP:  # so its files may have come after the API cleared them away
        with suppress(StorageError):
            store.blobs.delete_under(artifact_key(lease.project, lease.job))
    return outcome


def _as_failure(exception: Exception) -> JobFailure:
    if isinstance(exception, JobFailure):
        return exception
    _log.error("The worker met an error.", exc_info=exception)
    if is_disk_full(exception):
        return disk_full()
    return Interruption("worker_error", "The worker kept meeting an error. Its log says more.")


def _give_up(lease: Lease, failure: JobFailure) -> str:
    final = not isinstance(failure, Interruption)
    if not _insist(lambda: (lease.fail if final else lease.interrupt)(failure.error)):
        return _GIVEN_UP
    return f"{'failed' if final else 'interrupted'} ({failure.error.code})"


def _insist(call: Callable[[], bool]) -> bool:
    """Repeat a call until Redis answers, because an outcome is worth waiting for."""
    while True:
        with suppress(RedisError):
            return call()
        time.sleep(_BEAT_SECONDS)
