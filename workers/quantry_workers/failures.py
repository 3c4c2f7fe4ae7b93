"""The ways in which an attempt ends badly, each with the words that the job's owner reads."""

import errno
import re
import signal

from quantry.schemas.job import JobError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NUMPY_SHORT_WRITE = re.compile(r"\d+ requested and \d+ written")
# Any other signal is the process's own doing.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class JobFailure(Exception):
    """An error that fails a job at once, because another attempt would end in the same way."""

    def __init__(self, error: JobError) -> None:
        super().__init__(error.message)
        self.error = error


class Interruption(JobFailure):
    """An error that ends one attempt.

    The job's owner sees it only if the last attempt has it too.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(JobError(code=code, message=message))


def stopped() -> Interruption:
    """Return the error for an attempt that was canceled or handed back."""
    return Interruption("stopped", "The job was stopped.")


def over_limit(code: str, limit: str, variable: str) -> JobFailure:
    """Return the error for a job that passed the limit which `variable` sets."""
    message = (
        f"The job passed the worker's limit of {limit}. "
        f"Use fewer or smaller samples, or raise {variable}."
    )
    return JobFailure(JobError(code=code, message=message))


def stalled(seconds: float) -> Interruption:
    """Return the error for an engine that used no CPU time for so long."""
    return Interruption(
        "engine_stalled",
        f"The engine kept stalling: it used no CPU time for {seconds:g} s. "
        "The model may deadlock its runtime.",
    )


def ended(status: int) -> Interruption:
    """Return the error for an engine that exited without sending an outcome."""
    if -status in _FROM_OUTSIDE:
        return Interruption(
            "engine_killed",
            f"The engine kept being ended {how_it_ended(status)}. "
            "If nobody sent that, the worker's machine is short of memory.",
        )
    return Interruption(
        "engine_crashed",
        f"The engine kept crashing, and last ended {how_it_ended(status)}. "
        "The model probably crashes its runtime on these samples; the worker's log says where.",
    )


def how_it_ended(status: int) -> str:
    """Put a process's exit status into words that follow "ended", such as "with status 1"."""
    return f"by a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"


def disk_full() -> Interruption:
    """Return the error for a worker that has no room for a job's files."""
    return Interruption(
        "disk_full", "The worker's disk has no room for the job's files. Free some in its TMPDIR."
    )


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether an error, or any error that led to it, says that a disk is full."""
    if error is None:
        return False
    own = isinstance(error, OSError) and (
        error.errno in _NO_ROOM or bool(_NUMPY_SHORT_WRITE.fullmatch(str(error)))
    )
    return own or is_disk_full(error.__cause__ or error.__context__)
