"""How much work is waiting."""

from pydantic import Field

from quantry.schemas.measurements import Reported


class QueueState(Reported):
    """The jobs that need the same devices."""

    devices: list[str] = Field(
        description="The devices that a worker must offer to take these jobs."
    )
    queued: int = Field(description="The number of jobs that wait.")
    running: int = Field(description="The number of jobs that run.")
    oldest_seconds: float = Field(
        description="The seconds since the first job that waits was submitted."
    )
    workers: int = Field(description="The number of live workers that could take these jobs.")
