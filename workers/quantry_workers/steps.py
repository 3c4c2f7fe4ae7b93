"""Serving a step of another worker's job: its calls to one of this worker's devices."""

import logging
import select
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from redis import RedisError

from quantry.errors import QuantryError
from quantry.hosting.child_environment import child_environment
from quantry.hosting.settings import Settings
from quantry.schemas.worker import Worker
from quantry.store import Store
from quantry.store.calls import Call, Step, pause
from quantry_workers.failures import JobFailure
from quantry_workers.job_folder import job_folder
from quantry_workers.limits import JobLimits, Meter, job_memory_bytes

# Judgements: longer than a job pauses between the calls of one step, and prompt enough to cancel.
_IDLE_SECONDS, _WATCH_SECONDS = 5, 0.1

_log = logging.getLogger(__name__)


def take_step(worker: Worker, settings: Settings) -> None:
    """Claim a step, if one waits for this worker's devices, and serve it while its calls come.

    Whatever goes wrong, its calls stay in line for the next worker.
    """
    try:
        store = Store(settings)
        with store.redis:
            if step := store.calls.claim_step(worker.devices, worker.id, settings.lease_seconds):
                _log.info("%s: serving its calls to %s", step.job, step.device)
                _holding(step, store, settings)
    except (RedisError, QuantryError, OSError, JobFailure, psutil.Error) as error:
        _log.warning("A step was given up: %s", error)


def _holding(step: Step, store: Store, settings: Settings) -> None:
    ended = threading.Event()

    def hold() -> None:
        while not ended.wait(settings.lease_seconds / 4):
            with suppress(RedisError):
                store.calls.hold_step(step, settings.lease_seconds)

    (holder := threading.Thread(target=hold, daemon=True)).start()
    try:
        with job_folder(step.job) as folder:
            _serve(step, folder, store, settings)
    finally:
        ended.set()
        holder.join()
        store.calls.hold_step(step, 0)


def _serve(step: Step, folder: Path, store: Store, settings: Settings) -> None:
    (folder / "empty").mkdir()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "quantry_workers.step_process", step.device, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=folder / "empty",
        env=child_environment() | {"TMPDIR": str(folder)},
        bufsize=0,
    ) as process:
        try:
            limits = JobLimits(settings.job_seconds, job_memory_bytes(settings), None)
            meter, busy = Meter(psutil.Process(process.pid), limits), time.monotonic()
            while (idle := time.monotonic() - busy) < _IDLE_SECONDS:
                if call := store.calls.take(step.project, step.device, step.job):
                    _answer(call, folder, process, meter, store)
                    busy = time.monotonic()
                else:
                    time.sleep(pause(idle))
        finally:
            process.kill()


def _answer(
    call: Call, folder: Path, process: "subprocess.Popen[bytes]", meter: Meter, store: Store
) -> None:
    assert process.stdin and process.stdout
    wanted = {call.id: call.content, **{one: call.blob(one) for one in store.calls.files(call)}}
    for name, key in wanted.items():
        if not (folder / name).exists():
            with (folder / name).open("wb") as file:
                file.writelines(store.blobs.read(key))
    process.stdin.write(f"{call.id}\n".encode())
    while not select.select([process.stdout], [], [], _WATCH_SECONDS)[0]:
        meter.check()
        if not store.calls.is_open(call):
            raise ChildProcessError("its job no longer waits for it")
    if not process.stdout.readline():
        raise ChildProcessError("the device's process ended")
    store.blobs.put(call.answer, folder / call.id, durable=False)
    store.calls.mark_answered(call)
    (folder / call.id).unlink()
