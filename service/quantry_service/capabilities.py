"""What the service can do, and what the caller may: capabilities, access and the webhook secret."""

import math
from typing import get_args

from fastapi import APIRouter, Response
from huggingface_hub.constants import ENDPOINT
from pydantic import BaseModel, Field

from quantry.catalog import limits
from quantry.catalog.devices import DEVICES
from quantry.schemas.access import Access
from quantry.schemas.capabilities import EngineCapabilities, engine_capabilities
from quantry.schemas.recipe_limits import RECIPE_LIMITS
from quantry.schemas.task import MOST_SEEDS, JobKind
from quantry_service.context import MOST_PAGE_ITEMS, Caller, Shared
from quantry_service.inspections import MOST_INSPECTED_BYTES
from quantry_service.job_requests import MOST_REQUEST_BYTES, MOST_REQUEST_TOKENS
from quantry_service.jobs import MOST_WAIT_SECONDS
from quantry_service.problems import Refusal

router = APIRouter(tags=["service"])


class Capabilities(EngineCapabilities):
    """What this service can do, and the most that it accepts."""

    kinds: list[str]
    devices: list[str]
    limits: dict[str, int | None]
    hub_url: str = Field(
        description="Where the dashboard fetches a model that is named on the hub."
    )


@router.get("/capabilities")
def get_capabilities(backend: Shared) -> Capabilities:
    """List the schemes, targets, forms, metrics, data formats, devices and limits.

    `job_seconds` and `job_memory_bytes` are those of the live worker that allows least.
    """
    settings, workers = backend.settings, backend.store.workers.alive()
    seconds = [worker.job_seconds for worker in workers if worker.job_seconds]
    memory = [worker.job_memory_bytes for worker in workers if worker.job_memory_bytes]
    return Capabilities(
        **dict(engine_capabilities()),
        kinds=list(get_args(JobKind)),
        devices=list(DEVICES),
        hub_url=ENDPOINT,
        limits={
            "upload_bytes": settings.max_upload_bytes,
            "requests_per_minute": settings.max_requests_per_minute,
            "queued_jobs": settings.max_queued_jobs,
            "job_seconds": math.ceil(min(seconds, default=settings.job_seconds)),
            "job_memory_bytes": min(memory, default=settings.job_memory_bytes),
            "inspected_bytes": MOST_INSPECTED_BYTES,
            "request_bytes": MOST_REQUEST_BYTES,
            "request_values": MOST_REQUEST_TOKENS,
            "wait_seconds": MOST_WAIT_SECONDS,
            "seeds": MOST_SEEDS,
            "page_items": MOST_PAGE_ITEMS,
            **RECIPE_LIMITS,
            **{name.lower(): limit for name, limit in vars(limits).items() if name.isupper()},
        },
    )


@router.get("/access")
async def get_access(caller: Caller) -> Access:
    """The project of the caller's key, and whether it may write."""
    return Access(project=caller.project, read_only=caller.read_only)


class WebhookSecret(BaseModel):
    """What a receiver needs to verify a project's webhooks."""

    secret: str = Field(description="The secret, as Standard Webhooks' libraries take it.")


@router.get("/webhook-secret")
def get_secret(response: Response, backend: Shared, caller: Caller) -> WebhookSecret:
    """Returns the secret that signs this project's webhooks. A read-only key may not see it."""
    if caller.read_only:
        raise Refusal(403, "read_only", "A read-only key may not see it. Use one that may write.")
    response.headers["Cache-Control"] = "no-store"
    return WebhookSecret(secret=backend.store.keys.webhook_secret(caller.project))
