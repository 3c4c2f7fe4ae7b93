"""Keeping a job's checkpoints in the storage, where any worker and a later job can find them.

They only save time, so no job waits or fails for them.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from redis import RedisError

from quantry.errors import QuantryError
from quantry.schemas.job import ENDED, Job, JobFilter
from quantry.schemas.task import EARLIER_CHECKPOINTS, PASSING_CHECKPOINT
from quantry.store import Store
from quantry.store.job_records import checkpoints_key
from quantry.store.queue import Lease
from quantry.store.records import NotFound

# Judgements, not tuned: an interruption loses little, and a model's latest jobs are looked through.
_PAUSE_SECONDS = 1.0
_JOBS_SEARCHED = 20
_log = logging.getLogger(__name__)


class CheckpointMirror:
    """Copies what the engine writes in a folder to the storage, for as long as an attempt lasts."""

    def __init__(self, lease: Lease, store: Store, folder: Path, over: threading.Event) -> None:
        self._lease, self._store, self._folder, self._over = lease, store, folder, over
        self._key = checkpoints_key(lease.project, lease.job.id)
        self._stored: dict[str, int] = {}
        """When each file that the storage has was written."""

    @contextmanager
    def running(self, most_kept_bytes: int) -> Iterator[None]:
        """Fetch what was saved before, and store what comes. A success keeps what may serve."""
        self._folder.mkdir()
        with _only_logged():
            self._fetch_all()
        ended = threading.Event()
        thread = threading.Thread(target=self._keep_storing, args=(ended,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            with _only_logged():
                self._clear_if_unwanted()
        with _only_logged():
            self._keep_for_later_jobs(most_kept_bytes)

    def _fetch_all(self) -> None:
        job = self._lease.job
        if job.attempt > 1:
            self._fetch(self._key, self._folder)
            self._stored = {file.name: file.stat().st_mtime_ns for file in self._files()}
            _log.info("%s: resuming from %d checkpoints", job.id, len(self._stored))
        if job.reuse and (earlier := self._earlier_job()):
            self._fetch(
                checkpoints_key(self._lease.project, earlier), self._folder / EARLIER_CHECKPOINTS
            )

    def _earlier_job(self) -> str | None:
        """The latest job on this model and data. One with this scheme goes first."""
        job = self._lease.job
        wanted = JobFilter(kind="quantize", model=job.model)
        found = self._store.jobs.page(self._lease.project, None, _JOBS_SEARCHED, wanted).items
        alike = [one for one in found if one.dataset == job.dataset and _keeps_its_work(one)]
        alike.sort(key=lambda one: one.recipe.get("scheme") != job.recipe.get("scheme"))
        return next((one.reused_from or one.id for one in alike), None)

    def _fetch(self, key: str, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        blobs = self._store.blobs
        for name in filter(lambda name: "/" not in name, blobs.sizes_under(key)):
            if not (self._over.is_set() or blobs.link(f"{key}/{name}", folder / name)):
                with (folder / name).open("wb") as file:
                    file.writelines(blobs.read(f"{key}/{name}"))

    def _files(self) -> list[Path]:
        """Oldest first, so that the state of a pass is stored after what it rests on."""
        files = (one for one in self._folder.glob("[0-9a-f]*") if one.is_file())
        return sorted(files, key=lambda one: one.stat().st_mtime_ns)

    def _keep_storing(self, ended: threading.Event) -> None:
        while not ended.wait(_PAUSE_SECONDS):
            with _only_logged():
                self._store_new(ended)

    def _store_new(self, stop: threading.Event) -> None:
        for file in self._files():
            written = file.stat().st_mtime_ns
            if self._stored.get(file.name) != written and not stop.is_set():
                self._store.blobs.put(f"{self._key}/{file.name}", file, durable=False)
                self._stored[file.name] = written

    def _keep_for_later_jobs(self, most_bytes: int) -> None:
        for file in self._folder.glob(f"*{PASSING_CHECKPOINT}"):
            file.unlink()
            self._store.blobs.delete(f"{self._key}/{file.name}")
        if sum(file.stat().st_size for file in self._files()) <= most_bytes:
            self._store_new(self._over)
        else:
            self._store.blobs.delete_under(self._key)
        self._clear_if_unwanted()

    def _clear_if_unwanted(self) -> None:
        """A file may have been stored just after the API cleared away those of a canceled job."""
        with suppress(NotFound):
            job = self._store.jobs.get(self._lease.project, self._lease.job.id)
            if job.status not in ENDED or _keeps_its_work(job):
                return
        self._store.blobs.delete_under(self._key)


def _keeps_its_work(job: Job) -> bool:
    return job.status == "succeeded" or bool(job.error and job.error.code == "device_lost")


@contextmanager
def _only_logged() -> Iterator[None]:
    try:
        yield
    except (QuantryError, RedisError, OSError) as error:
        _log.warning("Going on without checkpoints: %s", error)
