"""What lies outside `/v1` and needs no key."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from service.context import Shared

router = APIRouter(tags=["service"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_health() -> Health:
    """200 while the process is up."""
    return Health()


@router.get("/readyz")
def check_readiness(backend: Shared) -> Health:
    """200 once Redis and the storage answer."""
    backend.store.redis.ping()
    backend.store.blobs.check()
    return Health()
