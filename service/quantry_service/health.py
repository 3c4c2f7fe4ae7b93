"""`/healthz` and `/readyz`, which lie outside `/v1` and need no key."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from quantry_service.context import Shared

router = APIRouter(tags=["service"])


class Health(BaseModel):
    """The answer of a check that passed."""

    status: Literal["ok"] = "ok"


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def check_health() -> Health:
    """Answers 200 while the process is up."""
    return Health()


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz")
def check_readiness(backend: Shared) -> Health:
    """Answers 200 while Redis and the storage accept writes."""
    backend.store.probe.check()
    return Health()
