"""Files that jobs work on."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from quantry.schemas.measurements import Reported

UploadKind = Literal["model", "dataset", "profile"]
Item = TypeVar("Item")


class Upload(Reported):
    """A model, a dataset or a profile. The same bytes under the same name keep their id."""

    version: int = Field(
        default=1, description="The version of the form in which the record is stored."
    )
    id: str = Field(description="The id by which a job's request names the upload.")
    kind: UploadKind
    name: str = Field(description="A name for people to read.")
    sha256: str = Field(description="The SHA-256 of the file, in hexadecimal.")
    size: int = Field(description="The file's size in bytes.")
    created_at: datetime


class Transfer(Reported):
    """An upload that is under way, or that broke off."""

    sha256: str = Field(description="The SHA-256 of the whole file, in hexadecimal.")
    received: int = Field(
        description="The service has this many of the file's first bytes. Send the rest with "
        "this number as `offset`."
    )


class Page(BaseModel, Generic[Item]):
    """Part of a list, newest first."""

    items: list[Item]
    next_cursor: str | None = Field(
        default=None,
        description="Pass this as `cursor` to get the next page. It is null on the last page.",
    )
