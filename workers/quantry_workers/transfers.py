"""Moving one attempt's files between the storage and its folder, through any short outage."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from redis import RedisError

from quantry.files.bundles import write_zip, zip_folder
from quantry.hosting.settings import Settings
from quantry.schemas.job import (
    DUMP_FILE,
    FOLDER_ZIP,
    MODEL_FILE,
    MODEL_ZIP,
    PROFILE_FILE,
    UPLOAD_FIELDS,
    Artifact,
    JobError,
)
from quantry.schemas.task import OPTIONS, Task, dump_of, external_data_of
from quantry.schemas.upload import Upload
from quantry.store import Store
from quantry.store.blobs import LINKED_BYTES, MissingFile, StorageError, sha256_of
from quantry.store.job_records import artifact_key
from quantry.store.queue import Lease
from quantry.store.uploads import blob_key
from quantry_workers.cache import BlobCache, write_checked
from quantry_workers.failures import Interruption, JobFailure, stopped

_OUTPUTS = {"quantize": MODEL_FILE, "profile": PROFILE_FILE}
# A judgement, not tuned: a job notices soon that an outage is over.
_RETRY_SECONDS = 1

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class Transfers:
    """Fetches the inputs of one attempt at a job, and stores its results."""

    def __init__(
        self, lease: Lease, store: Store, settings: Settings, stop: threading.Event
    ) -> None:
        self._project, self._job = lease.project, lease.job
        self._store = store
        self._stop = stop
        self._outage_seconds = settings.outage_seconds
        self._cache = BlobCache(settings.cache_dir / "blobs", settings.cache_bytes)

    def fetch(self, folder: Path) -> Task:
        """Download the job's uploads into `folder`, and return the engine's task for them."""
        job = self._job
        paths = {}
        for field, id in job.uploads().items():
            find = partial(self._store.uploads.get, self._project, UPLOAD_FIELDS[field], id)
            # A folder each, so that no model finds another file where its external data would be.
            paths[field] = folder / field / field
            paths[field].parent.mkdir()
            self.patiently(partial(self._download, self.patiently(find), paths[field]))
        if job.kind in _OUTPUTS:
            paths["output"] = folder / _OUTPUTS[job.kind]
        else:
            paths["folder"] = folder / "artifacts"
            paths["folder"].mkdir()
        if job.kind == "quantize":
            paths["checkpoints"] = folder / "checkpoints"
        options = {name: value for name, value in job if name in OPTIONS and value is not None}
        return Task.model_validate({"kind": job.kind, **options, **paths})

    def publish(self, task: Task) -> dict[str, Any]:
        """Store the files that the engine wrote, and give the fields that the job gains by them."""
        artifacts = []
        for name, path in _files(task).items():
            key = artifact_key(self._project, self._job, name)
            self.patiently(partial(self._store.blobs.put, key, path))
            artifacts.append(Artifact(name=name, size=path.stat().st_size, sha256=sha256_of(path)))
        result: dict[str, Any] = {"artifacts": [artifact.model_dump() for artifact in artifacts]}
        if task.kind == "profile" and task.output:
            model = Path(self._job.upload_names.get("model", "model")).stem[:200]
            name = self._job.name or f"{model}.{PROFILE_FILE}"
            add = partial(self._store.uploads.add, self._project, "profile", name, task.output)
            result["profile"] = self.patiently(add).id
        return result

    def _download(self, upload: Upload, path: Path) -> None:
        blobs = self._store.blobs
        remote = blobs.folder is None
        if remote and self._cache.copy_to(upload.sha256, path):
            return
        key = blob_key(self._project, upload.sha256)
        if upload.size >= LINKED_BYTES and blobs.link(key, path):
            is_sound = sha256_of(path) == upload.sha256
        else:
            is_sound = write_checked(blobs.read(key), path, upload.sha256)
        if not is_sound:
            message = (
                f"The stored bytes of {upload.id} no longer match their hash. "
                "Delete every upload of that file, and send it again."
            )
            raise JobFailure(JobError(code="upload_damaged", message=message))
        if remote:
            self._cache.keep(upload.sha256, path)

    def patiently(self, call: Callable[[], _Result]) -> _Result:
        """Repeat a call to the stores until it works, or the outage has lasted too long."""
        failing_since = None
        while not self._stop.is_set():
            try:
                return call()
            except RedisError as error:  # nobody could take the job over meanwhile
                _log.warning("Waiting for Redis: %s", error)
            except MissingFile as error:
                raise JobFailure(JobError(code=error.code, message=error.message)) from error
            except StorageError as error:
                _log.warning("Waiting for the storage. %s", error.message)
                failing_since = failing_since or time.monotonic()
                if time.monotonic() > failing_since + self._outage_seconds:
                    message = "The storage is down or full. The worker's log says which."
                    raise Interruption(error.code, message) from error
            self._stop.wait(_RETRY_SECONDS)
        raise stopped()


def _files(task: Task) -> dict[str, Path]:
    if task.folder:
        return {file.name: file for file in sorted(task.folder.iterdir())}
    output = task.output
    assert output
    if output.is_dir():
        files = {FOLDER_ZIP: zip_folder(output, output.with_name(FOLDER_ZIP))}
    elif external_data_of(output).exists():
        members = {file.name: file for file in (output, external_data_of(output))}
        files = {MODEL_ZIP: write_zip(members, output.with_name(MODEL_ZIP))}
    else:
        files = {output.name: output}
    return files | ({DUMP_FILE: dump_of(output)} if dump_of(output).exists() else {})
