"""What an agent says of itself, and what the service says of it."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from quantry.schemas.measurements import Device, Reported

_Text = Annotated[str, Field(max_length=255)]


class AgentHardware(BaseModel):
    """An agent's runtime and processor, in the fields of a report's device."""

    runtime: _Text
    version: Annotated[str, Field(pattern=r"^[0-9]{1,3}\.[0-9]{1,3}[ -~]{0,60}$")]
    processor: _Text | None = None
    architecture: _Text | None = None
    flags: Annotated[list[_Text], Field(max_length=64)] = []


class Announcement(BaseModel):
    """An agent's word that it is alive."""

    instance: _Text = Field(description="A random name for this run of the agent.")
    first: bool = Field(description="If this is true, it takes the name over from any other run.")
    hardware: AgentHardware
    cores: int | None = Field(default=None, ge=1, le=1 << 20)


class Agent(Reported):
    """A user's own machine, which runs models for the jobs of one project."""

    version: int = Field(
        default=1, description="The version of the form in which the record is stored."
    )
    name: str = Field(description="The name that the agent gave itself.")
    device: str = Field(description="The name by which a job asks for it, such as `agent:pi5`.")
    hardware: Device = Field(description="Its runtime, and what that runs on.")
    cores: int | None = Field(default=None, description="The number of its CPUs.")
    online: bool = Field(description="This is true if it was heard from in the last few seconds.")
    seen_at: datetime = Field(description="When it was last heard from.")
