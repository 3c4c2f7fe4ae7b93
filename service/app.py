"""Puts the resources together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, Depends, FastAPI

from quantry.settings import Settings
from quantry.store import Store
from quantry.store.events import Events
from service import capabilities, health, jobs, problems, results, uploads, workers
from service.context import Backend, project
from service.reaper import keep_order
from service.spec import amend_spec


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        backend = Backend(settings, Store(settings), Events(settings.redis_url))
        app.state.backend = backend
        reaper = asyncio.create_task(keep_order(backend.store, settings.lease_seconds))
        yield
        reaper.cancel()
        await backend.events.close()

    app = FastAPI(
        title="Quantry",
        summary="Quantizes ONNX models, and proves the result on samples that it never saw.",
        version=version("quantry"),
        lifespan=lifespan,
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(project)], responses=problems.RESPONSES)
    for router in (
        *uploads.routers(),
        jobs.router,
        results.router,
        workers.router,
        capabilities.router,
    ):
        v1.include_router(router)
    app.include_router(v1)
    app.include_router(health.router)
    problems.install(app)
    amend_spec(app)
    return app
