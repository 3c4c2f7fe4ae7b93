"""`/workers` and `/queues`."""

from fastapi import APIRouter

from quantry.schemas.queue import QueueState
from quantry.schemas.upload import Page
from quantry.schemas.worker import Worker
from quantry_service.context import Project, Shared

router = APIRouter(tags=["service"])


@router.get("/workers")
def list_workers(backend: Shared) -> Page[Worker]:
    """The workers that are alive, with their devices."""
    return Page[Worker](items=backend.store.workers.alive())


@router.get("/queues")
def list_queues(backend: Shared, project: Project) -> Page[QueueState]:
    """Those that have a live worker or a job. Only the caller's project's jobs are counted."""
    store = backend.store
    return Page[QueueState](items=store.queue.states([project], store.workers.alive()))
