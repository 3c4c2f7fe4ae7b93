"""What a worker says of itself."""

from datetime import datetime

from pydantic import Field

from quantry.schemas.measurements import Device, Reported


class Worker(Reported):
    """A process that takes jobs."""

    version: int = Field(
        default=1, description="The version of the form in which the record is stored."
    )
    id: str
    devices: list[str] = Field(description="The names of the devices that the worker offers.")
    hardware: list[Device] = Field(description="Each device's runtime, and what it runs on.")
    concurrency: int = Field(description="How many jobs the worker runs at once.")
    cores: int = Field(description="The number of CPUs that the worker may use.")
    memory_bytes: int = Field(description="The memory of the worker's machine or container.")
    job_seconds: float | None = Field(
        default=None, description="The longest that a job may run on this worker."
    )
    job_memory_bytes: int | None = Field(
        default=None, description="The most memory that a job may use on this worker."
    )
    release: str = Field(description="The release of Quantry that the worker runs.")
    engine: str = Field(
        description="A hash of the worker's code. Workers with the same engine and hardware "
        "give equal results."
    )
    started_at: datetime
