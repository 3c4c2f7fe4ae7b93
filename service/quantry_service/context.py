"""What a route is given: the stores, the caller's project, and which page of a list is wanted."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from quantry.hosting.settings import Settings
from quantry.schemas.access import Access
from quantry.store import Store
from quantry.store.live import Live

# A judgement, not tuned: one page must be quick to read from Redis and to serialize.
MOST_PAGE_ITEMS = 1000


@dataclass(frozen=True)
class Backend:
    """The settings and the stores that all routes of one API share."""

    settings: Settings
    store: Store
    live: Live


async def backend_of(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def caller_of(request: Request) -> Access:
    """Return the caller's access, which authentication finds for every call under `/v1`."""
    access: Access = request.scope["auth"]
    return access


async def project_of(request: Request) -> str:
    return (await caller_of(request)).project


Shared = Annotated[Backend, Depends(backend_of)]
Caller = Annotated[Access, Depends(caller_of)]
Project = Annotated[str, Depends(project_of)]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,15}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=MOST_PAGE_ITEMS)]
