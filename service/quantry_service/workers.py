"""`/workers` and `/queues`: who can take jobs, and how many jobs wait."""

from fastapi import APIRouter

from quantry.schemas.queue import QueueState
from quantry.schemas.upload import Page
from quantry.schemas.worker import Worker
from quantry_service.context import Project, Shared

router = APIRouter(tags=["service"])


@router.get("/workers")
def list_workers(backend: Shared) -> Page[Worker]:
    """Lists the workers that are alive, with their devices."""
    return Page[Worker](items=backend.store.workers.alive())


@router.get("/queues")
def list_queues(backend: Shared, project: Project) -> Page[QueueState]:
    """Lists the queues that have a live worker or a job.

    Only the jobs of the caller's project are counted.
    """
    store = backend.store
    return Page[QueueState](items=store.queue.states([project], store.workers.alive()))
