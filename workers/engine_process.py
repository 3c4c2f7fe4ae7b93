"""Starting and watching the child that runs the engine, so that a bad model harms only its job."""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from quantry.schemas.job import JobError
from quantry.schemas.task import REPORTS, AnyReport, OnProgress, Task
from quantry.settings import Settings
from workers.messages import Message

_POLL_SECONDS = 0.1
_MEMORY_SHARE = 0.9

# The child reads untrusted files, so it gets what the libraries need and no credentials.
_PASSED_ON = ("HOME", "LANG", "LD_LIBRARY_PATH", "PATH", "PYTHONPATH", "TZ", "XDG_CACHE_HOME")
_PASSED_PREFIXES = (
    *("LC_", "MKL_", "NUMBA_", "OMP_", "OPENBLAS_"),
    *("CUDA_", "CUPY_", "ONEDNN_", "ORT_TENSORRT_"),
)


class Failure(Exception):
    """The job cannot succeed."""

    def __init__(self, error: JobError) -> None:
        super().__init__(error.message)
        self.error = error


class Interruption(Failure):
    """This attempt cannot succeed, but another might."""


def child_environment(scratch: Path) -> dict[str, str]:
    passed = {
        name: value
        for name, value in os.environ.items()
        if name in _PASSED_ON or name.startswith(_PASSED_PREFIXES)
    }
    return passed | {"TMPDIR": str(scratch)}


def run_in_child(
    task: Task, folder: Path, settings: Settings, progress: OnProgress, stop: threading.Event
) -> AnyReport:
    deadline = time.monotonic() + settings.job_seconds
    memory = settings.job_memory_bytes or int(psutil.virtual_memory().total * _MEMORY_SHARE)
    with _child(task, folder) as child:
        process = psutil.Process(child.pid)
        for message in _messages(child):
            if message.report:
                return REPORTS[task.kind].model_validate(message.report)
            if message.error:
                raise Failure(message.error)
            if message.stage:
                progress(message.stage, message.share)
            if stop.is_set():
                raise Interruption(JobError(code="stopped", message="The job was stopped."))
            if time.monotonic() > deadline:
                raise _over("time_limit", f"{settings.job_seconds:g} s", "QUANTRY_JOB_SECONDS")
            # Polled, because ONNX Runtime's threads hang under a limit on address space.
            if _resident_bytes(process) > memory:
                raise _over("memory_limit", f"{memory / 1e6:,.0f} MB", "QUANTRY_JOB_MEMORY_BYTES")
        raise Interruption(_crash(child.wait()))


@contextmanager
def _child(task: Task, folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    # The working directory is empty because ONNX Runtime may look there for external data.
    scratch, empty = folder / "scratch", folder / "empty"
    scratch.mkdir()
    empty.mkdir()
    (folder / "task.json").write_text(task.model_dump_json(exclude_unset=True), encoding="utf-8")
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "workers.child", folder / "task.json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=empty,
        env=child_environment(scratch),
        start_new_session=True,
    ) as child:
        try:
            yield child
        finally:
            if child.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)


def _messages(child: "subprocess.Popen[bytes]") -> Iterator[Message]:
    """What the child says until it ends, with an empty message whenever it is silent."""
    assert child.stdout
    unread = b""
    while True:
        if not select.select([child.stdout], [], [], _POLL_SECONDS)[0]:
            yield Message()
        elif chunk := os.read(child.stdout.fileno(), 1 << 20):
            *lines, unread = (unread + chunk).split(b"\n")
            yield from map(Message.model_validate_json, lines)
        else:
            return


def _resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def _over(code: str, limit: str, variable: str) -> Failure:
    message = (
        f"The job passed the worker's limit of {limit}. "
        f"Use fewer or smaller samples, or raise {variable}."
    )
    return Failure(JobError(code=code, message=message))


def how_it_ended(status: int) -> str:
    return f"by a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"


def _crash(status: int) -> JobError:
    how = how_it_ended(status)
    return JobError(
        code="engine_crashed",
        message=f"The job was interrupted three times, the last when its engine ended {how}. "
        "The model may crash its runtime, or need more memory than the worker has.",
    )
