"""Making sure that a process ends when it should, and keeps its secrets until then."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130

# From Linux's prctl.h.
_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
# A judgement, not tuned: time to remove drafts, and not so long that Ctrl-C seems lost.
_CLEANUP_SECONDS = 3

# Looked up now, because the dynamic loader is not safe to call between a fork and an exec.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent() -> None:
    """On Linux, have the kernel kill this process when the thread that started it ends."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def hide_environment() -> None:
    """On Linux, keep this process's variables and memory from others of its user, such as jobs."""
    if _prctl:
        _prctl(_PR_SET_DUMPABLE, 0)


def fork_under_init() -> None:
    """Return in a child, while this process stays behind as a container's init until that ends.

    It passes signals on and reaps orphans, as Docker's own init does. But that one leaves its copy
    of the container's variables, with their secrets, readable by the engine's user.
    """
    hide_environment()
    handled = {signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    if not (child := os.fork()):
        os.setsid()  # or Ctrl-C would reach it twice, from the terminal and from here
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
        return
    while True:
        if (number := signal.sigwait(handled)) != signal.SIGCHLD:
            os.kill(child, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                status = os.waitstatus_to_exitcode(ended[1])
                os._exit(status if status >= 0 else 128 - status)  # as a shell reports a signal


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Exit soon after a signal even inside a native call, where Python's handlers must wait."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)

    def watch() -> None:
        with os.fdopen(signals, "rb", buffering=0) as numbers:
            while number := numbers.read(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    time.sleep(_CLEANUP_SECONDS)
                    os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
    earlier = signal.set_wakeup_fd(wakeup)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        os.close(wakeup)
