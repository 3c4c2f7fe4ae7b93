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
