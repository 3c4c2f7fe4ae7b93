"""What a worker says of itself."""

from datetime import datetime

from pydantic import Field

from quantry.schemas.measurements import Device, Reported


class Worker(Reported):
    """A process that takes jobs."""

    version: int = 1
    id: str
    devices: list[str]
    hardware: list[Device] = Field(description="Each device's runtime, and what it runs on.")
    concurrency: int = Field(description="How many jobs it runs at once.")
    cores: int
    memory_bytes: int
    job_seconds: float | None = Field(default=None, description="The longest that a job may run.")
    job_memory_bytes: int | None = Field(default=None, description="The most that a job may use.")
    release: str = Field(description="Of Quantry.")
    engine: str = Field(description="Workers with the same engine and hardware give equal results.")
    started_at: datetime
