"""What a worker and its child processes tell each other, as JSON."""

import logging
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from quantry.schemas.job import JobError
from quantry.schemas.measurements import Device
from quantry.schemas.task import Task


class LogLine(BaseModel):
    """A record that the engine logged, for its worker to write in the worker's own format."""

    logger: str
    level: int
    message: str
    traceback: str | None = None

    @classmethod
    def of(cls, record: logging.LogRecord) -> Self:
        trace = logging.Formatter().formatException(record.exc_info) if record.exc_info else None
        return cls(
            logger=record.name,
            level=record.levelno,
            message=_encodable(record.getMessage()),
            traceback=trace and _encodable(trace),
        )

    def write(self) -> None:
        """Log it in this process, with whatever context is open, such as the job's id."""
        logger = logging.getLogger(self.logger)
        if logger.isEnabledFor(self.level):
            record = logger.makeRecord(self.logger, self.level, "", 0, self.message, (), None)
            record.exc_text = self.traceback
            logger.handle(record)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


_Hex = Annotated[str, Field(pattern="^[0-9a-f]+$")]


class DeviceCall(BaseModel):
    """A call to a device elsewhere. Its content and files lie in the assignment's `calls`."""

    id: _Hex
    device: str
    files: list[_Hex]


class Message(BaseModel):
    """One line from the engine to its worker: progress, a log record, a request or the outcome."""

    stage: str | None = None
    share: float = 0
    log: LogLine | None = None

    quiet_threads: int | None = None
    """The threads on which the engine will time a model once it is answered, or 0 when done."""

    call: DeviceCall | None = None
    """It is answered by a line with its id, once the answer has replaced its content."""
    report: dict[str, Any] | None = None
    error: JobError | None = None
    disk_full: bool = False


class Assignment(BaseModel):
    """The first line from a worker to the engine: its task, its memory and its folders."""

    task: Task
    memory_bytes: int
    scratch: Path
    """The folder for the engine's temporary files."""
    empty: Path
    """The working directory: empty, because ONNX Runtime may look there for external data."""
    called: list[str] = []
    """The task's devices that are on other machines."""

    @property
    def calls(self) -> Path:
        """The folder in which calls and their answers are handed over."""
        return self.scratch / "calls"


class ProbeResult(BaseModel):
    """What the probe found for each device: its description, or why it does not work."""

    working: dict[str, Device] = {}
    faults: dict[str, str] = {}


Findings = ProbeResult
