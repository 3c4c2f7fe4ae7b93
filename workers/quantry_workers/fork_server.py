"""The fork server: a process that loads the engine once, and forks a fresh copy for each job.

Its standard input is a socket. For each job it receives a channel there, and answers with two
lines: the id of the copy that has the channel, and later that copy's exit status.
"""

import gc
import os
import signal
import socket
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from numba import njit

from quantry.hosting.lifetime import die_with_parent

# No device is opened here, because threads and GPU contexts do not survive a fork.
PRELOADED = (
    "quantry.engine.jobs.entry_points",
    "quantry.engine.jobs.quantize",
    "quantry.engine.jobs.compare",
    "quantry.engine.jobs.partition",
    "quantry.engine.jobs.conformance",
    "quantry_workers.child",
)


def main() -> None:
    die_with_parent()
    _load()
    with socket.socket(fileno=0) as worker, suppress(ConnectionError):  # the worker has stopped
        worker.sendall(b"0\n")
        while channels := socket.recv_fds(worker, 1, 1)[1]:
            if not (pid := os.fork()):
                _become_engine(channels[0])
            os.close(channels[0])
            worker.sendall(b"%d\n" % pid)
            _, status = os.waitpid(pid, 0)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)  # whatever it started
            worker.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))


def _load() -> None:
    for module in PRELOADED:
        import_module(module)
    njit(lambda number: number)(0)  # numba loads most of itself at the first call
    gc.freeze()  # or a copy's collector would touch, and so duplicate, every shared page


def _become_engine(channel: int) -> NoReturn:
    from quantry_workers.child import work

    try:
        die_with_parent()
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        work(socket.socket(fileno=channel))
    except BaseException:
        traceback.print_exc()
    os._exit(1)


if __name__ == "__main__":
    main()
