"""`/capabilities`."""

from typing import get_args

from fastapi import APIRouter

from quantry.catalog.capabilities import EngineCapabilities, engine_capabilities
from quantry.formats import limits
from quantry.schemas.devices import DEVICES
from quantry.schemas.task import MOST_SEEDS, JobKind
from service.context import MOST_PAGE_ITEMS, Shared
from service.jobs import MOST_REQUEST_BYTES, MOST_WAIT_SECONDS

router = APIRouter(tags=["service"])


class Capabilities(EngineCapabilities):
    """What this service can do, and the most that it accepts."""

    kinds: list[str]
    devices: list[str]
    limits: dict[str, int]


@router.get("/capabilities")
def get_capabilities(backend: Shared) -> Capabilities:
    return Capabilities(
        **dict(engine_capabilities()),
        kinds=list(get_args(JobKind)),
        devices=list(DEVICES),
        limits={
            "upload_bytes": backend.settings.max_upload_bytes,
            "request_bytes": MOST_REQUEST_BYTES,
            "wait_seconds": MOST_WAIT_SECONDS,
            "seeds": MOST_SEEDS,
            "page_items": MOST_PAGE_ITEMS,
            **{name.lower(): limit for name, limit in vars(limits).items() if name.isupper()},
        },
    )
