"""One attempt at one job: fetch its inputs, watch the engine, and publish what it made."""

import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from redis import RedisError

from quantry.bundles import write_zip
from quantry.schemas.job import (
    DUMP_FILE,
    MODEL_FILE,
    MODEL_ZIP,
    PROFILE_FILE,
    UPLOAD_FIELDS,
    Artifact,
    JobError,
)
from quantry.schemas.task import OPTIONS, Task, dump_of, external_data_of
from quantry.settings import Settings
from quantry.store import Store
from quantry.store.blobs import StorageError, sha256_of
from quantry.store.jobs import artifact_key
from quantry.store.queue import Lease
from quantry.store.uploads import blob_key
from workers.engine_process import Failure, Interruption, run_in_child

_BEAT_SECONDS = 0.25
_GIVEN_UP = "stopped: the job was canceled or handed back"
_OUTPUTS = {"quantize": MODEL_FILE, "profile": PROFILE_FILE}

_log = logging.getLogger(__name__)


class Heartbeat(threading.Thread):
    """Renews a lease and carries the progress, whatever the supervisor is busy with."""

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


def supervise(lease: Lease, store: Store, settings: Settings) -> None:
    job = lease.job
    _log.info("%s: %s started (attempt %d)", job.id, job.kind, job.attempt)
    heartbeat = Heartbeat(lease)
    heartbeat.start()
    try:
        outcome = _attempt(lease, store, settings, heartbeat)
    finally:
        heartbeat.over.set()
        heartbeat.join()
    _log.info("%s: %s", job.id, outcome)


def _attempt(lease: Lease, store: Store, settings: Settings, heartbeat: Heartbeat) -> str:
    try:
        with _job_folder(lease.job.id) as name:
            folder = Path(name)
            task = _fetch(lease, store, folder)
            report = run_in_child(task, folder, settings, heartbeat.advance, heartbeat.over)
            heartbeat.advance("store", 0)
            result = _publish(lease, store, task)
        result |= report.model_dump(include={"verdict", "summary"})
        if _insist(lambda: lease.succeed(result, report.model_dump_json())):
            return "succeeded"
        outcome = _GIVEN_UP
    except Exception as exception:
        outcome = _give_up(lease, exception)
    with suppress(StorageError):
        store.blobs.delete_under(artifact_key(lease.project, lease.job))
    return outcome


def _job_folder(id: str) -> "tempfile.TemporaryDirectory[str]":
    """A new folder, in place of any that a killed attempt left on this machine."""
    prefix = f"quantry-{id}-"
    for stale in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        shutil.rmtree(stale, ignore_errors=True)
    return tempfile.TemporaryDirectory(prefix=prefix)


def _give_up(lease: Lease, exception: Exception) -> str:
    if isinstance(exception, Failure):
        error = exception.error
    else:
        _log.error("%s: the worker met an error", lease.job.id, exc_info=exception)
        message = "The worker could not fetch or store the job's files. Its log says more."
        error = JobError(code="worker_error", message=message)
    final = isinstance(exception, Failure) and not isinstance(exception, Interruption)
    if not _insist(lambda: (lease.fail if final else lease.interrupt)(error)):
        return _GIVEN_UP
    return f"{'failed' if final else 'interrupted'} ({error.code})"


def _insist(call: Callable[[], bool]) -> bool:
    """An outcome is worth waiting for Redis to come back."""
    while True:
        with suppress(RedisError):
            return call()
        time.sleep(_BEAT_SECONDS)


def _fetch(lease: Lease, store: Store, folder: Path) -> Task:
    job = lease.job
    paths = {}
    for field, id in job.uploads().items():
        upload = store.uploads.get(lease.project, UPLOAD_FIELDS[field], id)
        # A folder each, so that no model finds another file where its external data would be.
        paths[field] = folder / field / field
        paths[field].parent.mkdir()
        store.blobs.fetch(blob_key(lease.project, upload.sha256), paths[field])
    if job.kind in _OUTPUTS:
        paths["output"] = folder / _OUTPUTS[job.kind]
    else:
        paths["folder"] = folder / "artifacts"
        paths["folder"].mkdir()
    options = {name: value for name, value in job if name in OPTIONS and value is not None}
    return Task.model_validate({"kind": job.kind, **options, **paths})


def _publish(lease: Lease, store: Store, task: Task) -> dict[str, Any]:
    """Store the files that the engine wrote, and give the fields that the job gains by them."""
    artifacts = []
    for name, path in _files(task).items():
        store.blobs.put(artifact_key(lease.project, lease.job, name), path)
        artifacts.append(Artifact(name=name, size=path.stat().st_size, sha256=sha256_of(path)))
    result: dict[str, Any] = {"artifacts": [artifact.model_dump() for artifact in artifacts]}
    if task.kind == "profile" and task.output:
        name = lease.job.name or PROFILE_FILE
        result["profile"] = store.uploads.add(lease.project, "profile", name, task.output).id
    return result


def _files(task: Task) -> dict[str, Path]:
    if task.folder:
        return {file.name: file for file in sorted(task.folder.iterdir())}
    output = task.output
    assert output
    if external_data_of(output).exists():
        members = {file.name: file for file in (output, external_data_of(output))}
        files = {MODEL_ZIP: write_zip(members, output.with_name(MODEL_ZIP))}
    else:
        files = {output.name: output}
    return files | ({DUMP_FILE: dump_of(output)} if dump_of(output).exists() else {})
