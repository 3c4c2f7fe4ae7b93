"""What a worker and its child processes tell each other, as JSON."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from quantry.schemas.job import JobError
from quantry.schemas.measurements import Device
from quantry.schemas.task import Task


class Message(BaseModel):
    """From the engine, one a line: progress, a request, or the last word."""

    stage: str | None = None
    share: float = 0

    quiet_threads: int | None = None
    """It awaits a line in answer, and then times a model on so many threads. 0 when it is done."""

    report: dict[str, Any] | None = None
    error: JobError | None = None
    disk_full: bool = False


class Assignment(BaseModel):
    """To the engine, as the first line."""

    task: Task
    memory_bytes: int
    scratch: Path
    """For temporary files."""
    empty: Path
    """The working directory: empty, because ONNX Runtime may look there for external data."""


class Findings(BaseModel):
    """From the probe, by device: its description, or why it does not work."""

    working: dict[str, Device] = {}
    faults: dict[str, str] = {}
