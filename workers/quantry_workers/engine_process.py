"""Starting the processes that run the engine, so that a bad model harms only its own job."""

import select
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from quantry.hosting.child_environment import child_environment
from quantry_workers.failures import ended
from quantry_workers.messages import Assignment, Message

# Judgements, not tuned: memory is checked often enough to catch a job that grows fast, and the fork
# server has time to load the engine on a busy machine.
_POLL_SECONDS = 0.05
_ANSWER_SECONDS = 120
# A fork server that is killed once while it loads does not show that none can load.
_MOST_STARTS = 3


@dataclass(frozen=True)
class Engine:
    """A process that runs the engine on one task, and the channel to it."""

    process: psutil.Process
    _channel: socket.socket

    def messages(self) -> Iterator[Message]:
        """Yield the engine's messages until it ends, and an empty one whenever it is silent."""
        unread = b""
        with suppress(ConnectionError):
            while True:
                if not select.select([self._channel], [], [], _POLL_SECONDS)[0]:
                    yield Message()
                elif chunk := self._channel.recv(1 << 20):
                    *lines, unread = (unread + chunk).split(b"\n")
                    yield from map(Message.model_validate_json, lines)
                else:
                    return

    def tell(self, line: str = "") -> None:
        """Send the engine one line."""
        with suppress(ConnectionError):  # then its messages end too
            self._channel.sendall(f"{line}\n".encode())


class ForkServer:
    """The worker's handle on a fork server, which spares each job the engine's start-up."""

    def __init__(self, cache: Path | None = None) -> None:
        self.last_status = 0
        """How the latest engine ended."""
        # numba keeps compiled code there if it cannot write beside the package.
        self._variables = child_environment() | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
        self._start()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        self._control.settimeout(_ANSWER_SECONDS)
        self._answers = self._control.makefile("rb")
        self._ready = False
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "quantry_workers.fork_server"],
                stdin=theirs.fileno(),
                stdout=2,  # whatever a library prints goes to the log
                cwd="/",
                env=self._variables,
                start_new_session=True,
            )

    def await_ready(self) -> None:
        """Wait until the fork server has loaded the engine, replacing it first if it has died."""
        for _ in range(_MOST_STARTS):
            if self._process.poll() is not None:
                self.close()
                self._start()
            self._ready = self._ready or self._answer() == 0
            if self._ready:
                return
        raise ChildProcessError("The engine did not load. See the lines above.")

    @contextmanager
    def engine(self, assignment: Assignment) -> Iterator[Engine]:
        """Fork a fresh engine process, and on the way out kill it with all that it started."""
        channel, theirs = socket.socketpair()
        with channel:
            with theirs, suppress(ConnectionError):
                socket.send_fds(self._control, [b"\n"], [theirs.fileno()])
            process = _process(self._answer())
            try:
                if process is None:
                    raise ended(-signal.SIGKILL)
                engine = Engine(process, channel)
                engine.tell(assignment.model_dump_json(exclude_unset=True))
                yield engine
            finally:
                if process:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                self.last_status = self._answer() or -signal.SIGKILL

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._answers.close()
        self._control.close()

    def _answer(self) -> int | None:
        """Read the fork server's next number. If it has died or frozen, kill it and return None."""
        with suppress(OSError, ValueError):
            return int(self._answers.readline())
        self.close()
        return None


def _process(pid: int | None) -> psutil.Process | None:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid) if pid else None
    return None
