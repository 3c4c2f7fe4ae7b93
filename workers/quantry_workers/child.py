"""The code of the forked process that runs the engine on one task."""

import faulthandler
import logging
import os
import secrets
import socket
import tempfile
import threading
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from quantry.api.local import run_engine
from quantry.engine.compute.memory import memory_limit
from quantry.engine.compute.quiet_cores import keep_quiet
from quantry.engine.devices.called import CalledDevice
from quantry.engine.devices.registry import connect
from quantry.errors import QuantryError
from quantry.hosting.child_process import be_killed_first
from quantry.schemas.job import JobError
from quantry.schemas.task import OnProgress, Task
from quantry_workers.failures import is_disk_full
from quantry_workers.messages import Assignment, DeviceCall, LogLine, Message


class _Supervisor:
    """The engine's connection to the worker process that supervises it."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._lines = channel.makefile("rb")
        self._sending = threading.Lock()
        self._answers = threading.Semaphore(0)
        self._calls: dict[str, threading.Event] = {}
        self.assignment = Assignment.model_validate_json(self._lines.readline())

    def listen(self) -> None:
        """Receive the supervisor's answers, and end this process when the supervisor has gone."""
        with suppress(OSError):
            for line in self._lines:
                if call := line.decode().strip():
                    self._calls.pop(call).set()
                else:
                    self._answers.release()
        os._exit(1)

    def send(self, message: Message) -> None:
        with self._sending:
            self._channel.sendall(f"{message.model_dump_json()}\n".encode())

    def progress(self, stage: str, share: float) -> None:
        self.send(Message(stage=stage, share=share))

    def call(self, device: str, content: bytes, files: Collection[str]) -> bytes:
        """Have the supervisor take a call to a device elsewhere, and wait for the answer."""
        call = DeviceCall(id=secrets.token_hex(12), device=device, files=list(files))
        path = self.assignment.calls / call.id
        path.write_bytes(content)
        answered = self._calls[call.id] = threading.Event()
        self.send(Message(call=call))
        answered.wait()
        answer = path.read_bytes()
        path.unlink()
        return answer

    @contextmanager
    def quiet(self, threads: int) -> Iterator[None]:
        self.send(Message(quiet_threads=threads))
        self._answers.acquire()
        try:
            yield
        finally:
            self.send(Message(quiet_threads=0))


class _LogForwarder(logging.Handler):
    """Sends what the engine logs to its worker, which knows the log's format and level."""

    def __init__(self, supervisor: _Supervisor) -> None:
        super().__init__()
        self._supervisor = supervisor

    def emit(self, record: logging.LogRecord) -> None:
        self._supervisor.send(Message(log=LogLine.of(record)))


def work(channel: socket.socket) -> None:
    """Read an assignment from the channel, run the engine on it, and send back the outcome."""
    faulthandler.enable()
    be_killed_first()
    supervisor = _Supervisor(channel)
    threading.Thread(target=supervisor.listen, daemon=True).start()
    logger = logging.getLogger("quantry")
    logger.addHandler(_LogForwarder(supervisor))
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    os.chdir(supervisor.assignment.empty)
    os.environ["TMPDIR"] = tempfile.tempdir = str(supervisor.assignment.scratch)
    memory_limit.set(supervisor.assignment.memory_bytes)
    keep_quiet.set(supervisor.quiet)
    for name in supervisor.assignment.called:
        connect(CalledDevice(name, partial(supervisor.call, name), supervisor.assignment.calls))
    supervisor.send(_outcome(supervisor.assignment.task, supervisor.progress))


def _outcome(task: Task, progress: OnProgress) -> Message:
    try:
        return Message(report=run_engine(task, progress).model_dump(mode="json"))
    except Exception as error:
        return Message(disk_full=True) if is_disk_full(error) else Message(error=_explain(error))


def _explain(error: Exception) -> JobError:
    match error:
        case QuantryError():
            return JobError.of(error)
        case MemoryError():
            message = "The job asked for more memory than the worker has. Use smaller samples."
            return JobError(code="memory_limit", message=message)
    traceback.print_exception(error)
    message = f"The engine failed ({type(error).__name__}: {error}). The worker's log has more."
    return JobError(code="internal_error", message=message)
