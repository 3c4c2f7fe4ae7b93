"""A typed client for the service."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx
from pydantic import ValidationError

from quantry.destinations import staged
from quantry.errors import InputError, QuantryError
from quantry.runner import PathLike, Runner
from quantry.schemas.job import (
    DUMP_FILE,
    ENDED,
    MODEL_FILE,
    MODEL_ZIP,
    PROFILE_FILE,
    UPLOAD_FIELDS,
    Job,
    JobRequest,
)
from quantry.schemas.problem import Problem
from quantry.schemas.task import OPTIONS, REPORTS, AnyReport, OnProgress, Task, dump_of
from quantry.schemas.upload import Page, Upload, UploadKind

# The answer to an upload comes only once the service has inspected and stored all of it.
_TIMEOUT = httpx.Timeout(600, connect=10)
_POLL_SECONDS = 0.5
_OUTAGE_SECONDS = 60
_INPUT_STATUSES = (400, 404, 409, 413, 422)
_OUTAGE_CODES = ("unreachable", "redis_unavailable", "gateway_error")


class Client(Runner):
    """The method for each kind of job uploads, waits and downloads; the rest are its steps."""

    def __init__(
        self, url: str, api_key: str | None = None, *, transport: httpx.BaseTransport | None = None
    ) -> None:
        key = (api_key or os.environ.get("QUANTRY_API_KEY", "")).strip()
        self._http = httpx.Client(
            base_url=_api_root(url),
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
            timeout=_TIMEOUT,
            transport=transport,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def upload(self, kind: UploadKind, path: PathLike, *, name: str | None = None) -> Upload:
        """Send a file. A model's external data goes with it, and a dataset may be a folder."""
        from quantry.bundles import pack_dataset, pack_model, readable_name

        path = Path(path)
        query = {"name": name or readable_name(path.name)}
        with tempfile.TemporaryDirectory() as folder:
            if kind != "profile":
                pack = pack_model if kind == "model" else pack_dataset
                path = pack(path, Path(folder, "upload.zip"))
            with path.open("rb") as file:
                body = self._call("POST", f"{kind}s", params=query, content=file)
        return Upload.model_validate_json(body)

    def uploads(self, kind: UploadKind) -> Iterator[Upload]:
        """Every upload of a kind, newest first."""
        return map(Upload.model_validate, self._list(f"{kind}s"))

    def delete_upload(self, kind: UploadKind, id: str) -> None:
        self._call("DELETE", _route(f"{kind}s", id))

    def submit(
        self, request: JobRequest | Mapping[str, Any], *, idempotency_key: str | None = None
    ) -> Job:
        if not isinstance(request, Mapping):
            request = {"kind": request.kind, **request.model_dump(mode="json", exclude_unset=True)}
        headers = {"Idempotency-Key": idempotency_key} if idempotency_key else {}
        return Job.model_validate_json(self._call("POST", "jobs", json=request, headers=headers))

    def job(self, id: str, *, wait: float = 0) -> Job:
        """The job once it has ended, or as it stands after `wait` seconds."""
        return Job.model_validate_json(self._call("GET", _route("jobs", id), params={"wait": wait}))

    def jobs(self) -> Iterator[Job]:
        """Every job, newest first."""
        return map(Job.model_validate, self._list("jobs"))

    def wait(self, id: str, progress: OnProgress | None = None) -> Job:
        """The job once it has ended, however it ended. This outlasts a restart of the service."""
        answered = time.monotonic()
        while True:
            try:
                job = self.job(id, wait=_POLL_SECONDS if progress else 30)
            except QuantryError as error:
                if error.code not in _OUTAGE_CODES or time.monotonic() > answered + _OUTAGE_SECONDS:
                    raise
                time.sleep(_POLL_SECONDS)
                continue
            if job.status in ENDED:
                return job
            answered = time.monotonic()
            if progress:
                waiting = job.waiting_for and f"waiting for {job.waiting_for}"
                progress(waiting or job.stage or job.status, job.progress)

    def cancel(self, id: str) -> Job:
        return Job.model_validate_json(self._call("POST", _route("jobs", id, "cancel")))

    def delete_job(self, id: str) -> None:
        self._call("DELETE", _route("jobs", id))

    def report(self, job: Job) -> AnyReport:
        body = self._call("GET", _route("jobs", job.id, "report"))
        return REPORTS[job.kind].model_validate_json(body)

    def download(self, job: Job, artifact: str, output: PathLike) -> None:
        with (
            staged(Path(output)) as draft,
            self._send("GET", _route("jobs", job.id, "artifacts", artifact)) as response,
            draft.open("wb") as file,
        ):
            file.writelines(response.iter_bytes())

    def download_model(self, job: Job, output: PathLike) -> None:
        """Write the quantized model, with any external data beside it as `OUTPUT.data`."""
        from quantry.bundles import unpack_model

        if not job.artifact(MODEL_ZIP):
            self.download(job, MODEL_FILE, output)
            return
        with staged(Path(output)) as draft:
            archive = draft.with_name(f"{draft.name}.zip")
            self.download(job, MODEL_ZIP, archive)
            unpack_model(archive, draft)
            archive.unlink()

    def _run(self, task: Task, progress: OnProgress) -> AnyReport:
        request = task.model_dump(mode="json", include={"kind", *OPTIONS}, exclude_unset=True)
        for field, kind in UPLOAD_FIELDS.items():
            if path := getattr(task, field):
                progress(f"upload {field}", 0)
                request[field] = self.upload(kind, path).id
        job = self._succeed(self.submit(request), progress)
        if task.output:
            progress("download", 1)
            if task.kind == "profile":
                self.download(job, PROFILE_FILE, task.output)
            else:
                self.download_model(job, task.output)
            if job.artifact(DUMP_FILE):
                self.download(job, DUMP_FILE, dump_of(task.output))
        if task.folder:
            for artifact in job.artifacts:
                progress("download", 1)
                self.download(job, artifact.name, task.folder / artifact.name)
        return self.report(job)

    def _succeed(self, job: Job, progress: OnProgress) -> Job:
        try:
            job = self.wait(job.id, progress)
        except KeyboardInterrupt:
            with suppress(QuantryError):
                self.cancel(job.id)
            raise
        if job.error:
            failure = InputError if job.error.fault == "input" else QuantryError
            raise failure(job.error.code, job.error.message)
        if job.status == "canceled":
            raise QuantryError("canceled", f"Job {job.id} was canceled.")
        return job

    def _list(self, route: str) -> Iterator[Any]:
        query: dict[str, str] = {}
        while True:
            page = Page[Any].model_validate_json(self._call("GET", route, params=query))
            yield from page.items
            if page.next_cursor is None:
                return
            query = {"cursor": page.next_cursor}

    def _call(self, method: str, route: str, **options: Any) -> bytes:
        with self._send(method, route, **options) as response:
            if response.status_code != 204 and "json" not in response.headers.get(
                "content-type", ""
            ):
                raise _refusal(response)
            return response.read()

    @contextmanager
    def _send(self, method: str, route: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, route, **options) as response:
                if not response.is_success:
                    raise _refusal(response)
                yield response
        except httpx.TransportError as error:
            address = self._http.base_url.netloc.decode()
            message = f"No answer from {address} ({error}). Is the service running there?"
            raise QuantryError("unreachable", message) from error


def _api_root(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        root = httpx.URL(url.strip().rstrip("/").removesuffix("/v1") + "/v1/")
        if root.scheme in ("http", "https") and root.host:
            return root
    raise InputError("invalid_url", f"{url!r} is not a URL such as http://127.0.0.1:8000.")


def _route(*parts: str) -> str:
    return "/".join(quote(part, safe="") for part in parts)


def _refusal(response: httpx.Response) -> QuantryError:
    try:
        problem = Problem.model_validate_json(response.read())
    except ValidationError:
        return QuantryError(
            "gateway_error" if response.status_code in (502, 503, 504) else "unexpected_answer",
            f"{response.url.netloc.decode()} answered {response.status_code} "
            f"{response.reason_phrase}, and not as Quantry does. Check the URL and any proxy.",
        )
    failure = InputError if problem.status in _INPUT_STATUSES else QuantryError
    return failure(problem.code, problem.detail)
