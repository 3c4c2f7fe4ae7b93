"""What a route is given: the stores, the caller's project, and which page of a list is wanted."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from quantry.settings import Settings
from quantry.store import Store
from quantry.store.events import Events
from quantry.store.records import DEFAULT_PROJECT
from service.problems import Refusal

MOST_PAGE_ITEMS = 1000

_bearer = HTTPBearer(auto_error=False, description="Needed when QUANTRY_API_KEY is set.")


@dataclass(frozen=True)
class Backend:
    settings: Settings
    store: Store
    events: Events


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


Shared = Annotated[Backend, Depends(_backend)]


async def project(
    backend: Shared, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    """Authenticates the caller. No route reads a body before this has passed."""
    if key := backend.settings.api_key:
        if given is None:
            message = "Send the key as `Authorization: Bearer KEY`; clients read QUANTRY_API_KEY."
            raise Refusal(401, "unauthorized", message)
        # Latin-1 gives back the header's own bytes.
        sent = given.credentials.encode("latin-1")
        if not secrets.compare_digest(sent, key.get_secret_value().strip().encode()):
            raise Refusal(401, "unauthorized", "That key is not this service's. Check it.")
    return DEFAULT_PROJECT


Project = Annotated[str, Depends(project)]
Cursor = Annotated[
    str | None, Query(pattern="^[0-9]{1,15}$", description="The last page's `next_cursor`.")
]
Limit = Annotated[int, Query(ge=1, le=MOST_PAGE_ITEMS)]
