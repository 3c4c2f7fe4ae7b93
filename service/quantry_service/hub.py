"""`/hub-folders`: which files to fetch from the hub. The client fetches, and never the service."""

from typing import Annotated

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from quantry.files.folders import MARKER, marker_for
from quantry.files.hub_names import HubName
from quantry_service.job_requests import body_of, read_body

_Path = Annotated[str, Field(max_length=1024)]

router = APIRouter(tags=["models"])


class HubListing(BaseModel):
    """A model's name on the hub, with the files of its repository."""

    model_config = ConfigDict(extra="forbid")

    name: _Path = Field(description="`ORG/NAME`, which `/PATH` may follow.")
    files: list[_Path] = Field(max_length=5000, description="The path of each file.")


class HubChoice(BaseModel):
    """What to put in the zip of the model's folder."""

    fetch: dict[str, str] = Field(description="For each name in the zip, the file to fetch.")
    write: dict[str, str] = Field(description="For each further name, the text of that file.")


_LISTING = TypeAdapter(HubListing)


@router.post("/hub-folders", openapi_extra=body_of(HubListing.__name__))
async def choose_files(request: Request) -> HubChoice:
    """Picks the files of a hub repository that a job needs, for a client to fetch and upload."""
    listing = await read_body(request, _LISTING)
    root, wanted, left = await run_in_threadpool(HubName.of(listing.name).choose, listing.files)
    marker = {MARKER: marker_for(left).decode()}
    return HubChoice(fetch={name: root + name for name in wanted}, write=marker)
