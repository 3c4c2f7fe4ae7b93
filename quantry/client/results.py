"""The calls that fetch what a job has made."""

from pathlib import Path

from quantry.api.destinations import check_destinations, staged
from quantry.api.sources import PathLike
from quantry.client import files
from quantry.client.calls import ServiceCalls
from quantry.client.connection import route
from quantry.errors import NotFoundError, QuantryError
from quantry.files.wording import listed
from quantry.schemas.job import ENDED, FOLDER_ZIP, MODEL_FILE, MODEL_ZIP, Job
from quantry.schemas.task import REPORTS, AnyReport


class ResultCalls(ServiceCalls):
    """Adds the calls for a finished job's report and files."""

    def report(self, job: Job) -> AnyReport:
        """Fetch the report of a job that has succeeded.

        Args:
            job: The job's record.

        Returns:
            The report, whose class depends on the kind of job.

        Raises:
            NotFoundError: The project has no such job.
            ConflictError: The job has not succeeded.
            QuantryError: The service refused the call, or did not answer.
        """
        if job.kind not in REPORTS:
            message = f"This release cannot read the report of a {job.kind} job. Upgrade Quantry."
            raise QuantryError("unknown_kind", message)
        kind: type[AnyReport] = REPORTS[job.kind]
        return self._connection.call(kind, "GET", route("jobs", job.id, "report"))

    def download(self, job: Job, artifact: str, output: PathLike) -> None:
        """Save one of the files that a job made.

        Args:
            job: The job's record.
            artifact: The file's name, as the job's `artifacts` list it.
            output: Where to write it. The file appears only once its SHA-256 is the one on record.

        Raises:
            NotFoundError: The job made no such file.
            InputError: The output path cannot be written.
            QuantryError: The file kept arriving damaged, or the service did not answer.
        """
        job = self._current(job)
        if not (found := job.artifact(artifact)):
            made = listed(each.name for each in job.artifacts)
            message = f"Job {job.id} is {job.status}, with no file {artifact!r}. It has {made}."
            raise NotFoundError("not_found", message)
        check_destinations([Path(output)], [])
        files.fetch(self._connection, job.id, found, Path(output))

    def download_model(self, job: Job, output: PathLike) -> None:
        """Save the quantized model that a job made.

        Args:
            job: The job's record.
            output: Where to write the model, or its folder. The external data of a lone model goes
                beside it, as `OUTPUT.data`.

        Raises:
            NotFoundError: The job made no model.
            InputError: The output path cannot be written.
            QuantryError: The file kept arriving damaged, or the service did not answer.
        """
        from quantry.files.bundles import unpack_folder, unpack_model

        job = self._current(job)
        if not (zipped := job.artifact(MODEL_ZIP, FOLDER_ZIP)):
            self.download(job, MODEL_FILE, output)
            return
        is_folder = zipped.name == FOLDER_ZIP
        check_destinations([] if is_folder and Path(output).is_dir() else [Path(output)], [])
        with staged(Path(output)) as draft:
            archive = draft.with_name(f"{draft.name}.zip")
            self.download(job, zipped.name, archive)
            (unpack_folder if is_folder else unpack_model)(archive, draft)
            archive.unlink()

    def _current(self, job: Job) -> Job:
        """Refresh a job that had not ended, since its record lists no artifacts yet."""
        return job if job.status in ENDED else self.job(job.id)
