"""Taking an engine's calls to devices on other machines, and bringing back their answers."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from redis import RedisError

from quantry.catalog.devices import is_agent
from quantry.hosting.settings import Settings
from quantry.schemas.devices import called_devices
from quantry.schemas.job import JobError
from quantry.schemas.worker import Worker
from quantry.store import Store
from quantry.store.blobs import StorageError
from quantry.store.calls import Call, Step, calls_key, pause
from quantry.store.queue import Lease
from quantry_workers.failures import JobFailure, stopped
from quantry_workers.messages import DeviceCall
from quantry_workers.steps import take_step
from quantry_workers.transfers import Transfers

# These are judgements. A call that was taken so often keeps ending whoever takes it. A message that
# asks for a step may be lost, and a step that no worker takes may wait for this very one.
_MOST_TAKEN, _ASK_AGAIN_SECONDS, _HELP_AFTER_SECONDS = 5, 10, 3

_log = logging.getLogger(__name__)


class Relay:
    """Serves one attempt at a job. Each call waits on a thread of its own."""

    def __init__(
        self, lease: Lease, worker: Worker, store: Store, settings: Settings, over: threading.Event
    ) -> None:
        self._lease, self._worker, self._store, self._settings = lease, worker, store, settings
        self._ended, self._helping = threading.Event(), threading.Lock()
        self._patiently = Transfers(lease, store, settings, over).patiently
        self._stored: set[str] = set()
        self._failure: Future[None] = Future()
        self._missing: dict[str, str] = {}
        self.devices = called_devices(lease.job.devices, worker.devices)

    def start(self, asked: DeviceCall, folder: Path, done: Callable[[str], None]) -> None:
        """Take a call to its device, and give `done` its id once the answer is in the folder."""

        def relay() -> None:
            try:
                self._relay(asked, folder)
            except Exception as error:
                if not self._failure.done():
                    self._failure.set_exception(error)
            else:
                with suppress(OSError):  # the engine has ended meanwhile
                    done(asked.id)

        threading.Thread(target=relay, daemon=True).start()

    def check(self) -> None:
        """Raise whatever has ended a call."""
        if self._failure.done():
            self._failure.result()

    @property
    def awaited(self) -> str | None:
        """What the job is delayed by, in words for its stage."""
        return next(iter(self._missing.copy().values()), None)

    def close(self) -> None:
        self._ended.set()
        if self.devices:
            with suppress(StorageError):
                self._store.blobs.delete_under(calls_key(self._lease.project, self._lease.job.id))

    def _relay(self, asked: DeviceCall, folder: Path) -> None:
        call = Call(self._lease.project, self._lease.job.id, asked.device, asked.id)
        blobs, path = self._store.blobs, folder / asked.id

        def send() -> None:
            for sha256 in asked.files:
                if call.blob(sha256) not in self._stored:
                    blobs.put(call.blob(sha256), folder / sha256, durable=False)
                    self._stored.add(call.blob(sha256))
            blobs.put(call.content, path, durable=False)

        def receive() -> None:
            path.unlink(missing_ok=True)  # the storage may share this very file
            with path.open("wb") as file:
                file.writelines(blobs.read(call.answer))
            blobs.delete(call.content)

        self._patiently(send)
        try:
            self._await(call, asked.files)
        finally:
            self._missing.pop(call.id, None)
            with suppress(RedisError):
                self._store.calls.withdraw(call)
        self._patiently(receive)
        with suppress(StorageError):
            blobs.delete(call.answer)

    def _await(self, call: Call, files: list[str]) -> None:
        start = heard = time.monotonic()
        asked, limit = -float("inf"), self._settings.device_wait_seconds
        while not self._ended.is_set():
            now = time.monotonic()
            try:
                answered, taken = self._store.calls.renew(call, files)
                if answered:
                    return
                if taken > _MOST_TAKEN:
                    raise _crashed(call.device)
                if self._is_there(call):
                    heard = now
                    self._missing.pop(call.id, None)
                else:
                    self._missing[call.id] = f"waiting up to {limit:g} s for {call.device}"
                step = Step(call.project, call.job, call.device)
                if not is_agent(call.device) and not self._store.calls.is_served(step):
                    if now > asked + _ASK_AGAIN_SECONDS:
                        self._store.queue.ask_for_step(call.device)
                        asked = now
                    if now > start + _HELP_AFTER_SECONDS:
                        self._help()
            except RedisError:  # through which no device can be heard either
                heard = now
            if now > heard + limit:
                raise _lost(call.device, limit)
            self._ended.wait(pause(now - start))
        raise stopped()

    def _is_there(self, call: Call) -> bool:
        if is_agent(call.device):
            agent = self._store.agents.find(call.project, call.device)
            return bool(agent and agent.online)
        return any(call.device in worker.devices for worker in self._store.workers.alive())

    def _help(self) -> None:
        """Two workers may each wait for the other's device, so a waiting one serves steps too."""

        def serve() -> None:
            try:
                take_step(self._worker, self._settings)
            finally:
                self._helping.release()

        if self._helping.acquire(blocking=False):
            threading.Thread(target=serve, daemon=True).start()


def _lost(device: str, seconds: float) -> JobFailure:
    _log.warning("%s stayed away for %g s.", device, seconds)
    message = (
        f"The device {device} went offline, and stayed away for {seconds:g} s. Start it, and "
        "submit the job again: the work so far is kept. QUANTRY_DEVICE_WAIT_SECONDS sets this time."
    )
    return JobFailure(JobError(code="device_lost", message=message))


def _crashed(device: str) -> JobFailure:
    message = (
        f"The device {device} took the same work {_MOST_TAKEN} times, and never finished it. The "
        "model may crash its runtime, or need more memory or disk than it has. See its log."
    )
    return JobFailure(JobError(code="device_crashed", message=message))
