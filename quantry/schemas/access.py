"""Who may call the service."""

from datetime import datetime

from pydantic import Field

from quantry.schemas.measurements import Reported

DEFAULT_PROJECT = "default"


class Access(Reported):
    """What a caller may do."""

    project: str = Field(description="The only project whose records the caller sees.")
    read_only: bool = Field(default=False, description="If this is true, the caller may only read.")


class Key(Access):
    """What is kept of an API key."""

    version: int = 1
    id: str
    name: str | None = None
    agent: str | None = None
    """The key may do nothing but be the agent of this name."""
    created_at: datetime
    revoked_at: datetime | None = None
