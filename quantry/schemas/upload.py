"""Files that jobs work on."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from quantry.schemas.measurements import Reported

UploadKind = Literal["model", "dataset", "profile"]
Item = TypeVar("Item")


class Upload(Reported):
    """A model, a dataset or a profile. The same bytes under the same name keep their id."""

    version: int = 1
    id: str
    kind: UploadKind
    name: str
    sha256: str
    size: int = Field(description="In bytes.")
    created_at: datetime


class Page(BaseModel, Generic[Item]):
    """Part of a list, newest first."""

    items: list[Item]
    next_cursor: str | None = Field(
        default=None, description="The `cursor` of the next page, if any."
    )
