"""What a worker's child processes tell it, as JSON."""

from typing import Any

from pydantic import BaseModel

from quantry.schemas.job import JobError
from quantry.schemas.measurements import Device


class Message(BaseModel):
    """From the engine, one a line: progress, or the last word, which is a report or an error."""

    stage: str | None = None
    share: float = 0
    report: dict[str, Any] | None = None
    error: JobError | None = None


class Findings(BaseModel):
    """From the probe, by device: its description, or why it does not work."""

    working: dict[str, Device] = {}
    faults: dict[str, str] = {}
