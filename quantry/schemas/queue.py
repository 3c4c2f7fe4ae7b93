"""How much work is waiting."""

from pydantic import Field

from quantry.schemas.measurements import Reported


class QueueState(Reported):
    """The jobs that need the same devices."""

    devices: list[str] = Field(description="What a worker must offer to take them.")
    queued: int
    running: int
    oldest_seconds: float = Field(description="Since the first that is queued was submitted.")
    workers: int = Field(description="The live ones that could take them.")
