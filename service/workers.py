"""`/workers`."""

from fastapi import APIRouter

from quantry.schemas.upload import Page
from quantry.schemas.worker import Worker
from service.context import Shared

router = APIRouter(tags=["service"])


@router.get("/workers")
def list_workers(backend: Shared) -> Page[Worker]:
    """The workers that are alive, with their devices."""
    return Page[Worker](items=backend.store.workers.alive())
