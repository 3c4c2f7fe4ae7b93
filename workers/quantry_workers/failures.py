"""The ways in which an attempt ends badly, each with the words that the job's owner reads."""

import errno
import re
import signal

from quantry.schemas.job import JobError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NUMPY_SHORT_WRITE = re.compile(r"\d+ requested and \d+ written")
# Any other signal is the process's own doing.
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Failure(Exception):
    """The job cannot succeed."""

    def __init__(self, error: JobError) -> None:
        super().__init__(error.message)
        self.error = error


class Interruption(Failure):
    """This attempt cannot succeed, but another might. The error is for the last one."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(JobError(code=code, message=message))


def stopped() -> Interruption:
    return Interruption("stopped", "The job was stopped.")


def over_limit(code: str, limit: str, variable: str) -> Failure:
    message = (
        f"The job passed the worker's limit of {limit}. "
        f"Use fewer or smaller samples, or raise {variable}."
    )
    return Failure(JobError(code=code, message=message))


def stalled(seconds: float) -> Interruption:
    return Interruption(
        "engine_stalled",
        f"The engine kept stalling: it used no CPU time for {seconds:g} s. "
        "The model may deadlock its runtime.",
    )


def ended(status: int) -> Interruption:
    """For an engine that ended without a last word."""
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
    return f"by a signal ({signal.strsignal(-status)})" if status < 0 else f"with status {status}"


def disk_full() -> Interruption:
    return Interruption(
        "disk_full", "The worker's disk has no room for the job's files. Free some in its TMPDIR."
    )


def is_disk_full(error: BaseException | None) -> bool:
    """Also when a library has put an error of its own in the place of that one."""
    if error is None:
        return False
    own = isinstance(error, OSError) and (
        error.errno in _NO_ROOM or bool(_NUMPY_SHORT_WRITE.fullmatch(str(error)))
    )
    return own or is_disk_full(error.__cause__ or error.__context__)
