"""What the engine's child tells its supervisor, one line of JSON at a time."""

from pydantic import BaseModel

from quantry.schemas.job import JobError
from quantry.schemas.report import ProfileReport, Report


class Message(BaseModel):
    """Progress, or the last word: a report or an error."""

    stage: str | None = None
    share: float = 0
    report: Report | ProfileReport | None = None
    error: JobError | None = None
