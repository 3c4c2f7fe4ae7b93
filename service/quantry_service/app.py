"""Builds the FastAPI application from its routes, middleware and background tasks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from quantry.hosting.settings import Settings
from quantry.store import Store
from quantry.store.live import Live
from quantry_service import (
    agents,
    capabilities,
    dashboard,
    example,
    health,
    hub,
    inspections,
    jobs,
    metrics,
    problems,
    reference,
    results,
    transfers,
    uploads,
    workers,
)
from quantry_service.auth import Authenticator
from quantry_service.background import run_background_tasks
from quantry_service.context import Backend
from quantry_service.spec import amend_spec
from quantry_service.tracing import Tracing


def create_app(settings: Settings) -> FastAPI:
    """Build the API. It opens the stores when it starts, and not before."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        backend = Backend(settings, Store(settings), Live(settings.redis_url))
        app.state.backend, app.state.inspector = backend, inspections.Inspector()
        background = asyncio.create_task(
            run_background_tasks(backend.store, backend.live, settings)
        )
        yield
        background.cancel()
        await asyncio.wait([background])
        await backend.live.close()

    app = FastAPI(
        title="Quantry",
        summary="Quantizes ONNX models, and proves the result on samples that it never saw.",
        version=version("quantry"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN
        redoc_url=None,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
    )
    v1 = APIRouter(prefix="/v1", responses=problems.RESPONSES)
    for router in (
        jobs.router,  # first, as routes are tried in order
        *uploads.routers(),
        transfers.router,
        results.router,
        inspections.router,
        hub.router,
        workers.router,
        agents.router,
        capabilities.router,
        example.router,
    ):
        v1.include_router(router)
    app.include_router(v1)
    app.include_router(health.router, responses=problems.RESPONSES)
    app.include_router(metrics.router, responses=problems.RESPONSES)
    app.include_router(agents.program_router, responses=problems.RESPONSES)
    app.include_router(reference.router)
    app.include_router(dashboard.router)
    app.state.metrics = metrics.Metrics()
    # A request passes these from the last to the first.
    app.add_middleware(Authenticator, settings)
    problems.install(app)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=[
                "Authorization",
                "Idempotency-Key",
                "If-Range",
                "Last-Event-ID",
                "Range",
                "X-Request-Id",
            ],
            expose_headers=[
                "Accept-Ranges",
                "Content-Disposition",
                "Content-Range",
                "ETag",
                "Location",
                "Retry-After",
                "X-Request-Id",
            ],
        )
    app.add_middleware(Tracing, app.state.metrics)
    amend_spec(app)
    return app
