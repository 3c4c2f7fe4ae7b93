"""Every error as `application/problem+json` (RFC 9457), with a stable code."""

import asyncio
import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from redis import RedisError, ResponseError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quantry.errors import InputError, QuantryError
from quantry.schemas.problem import Problem, explain
from quantry.store.blobs import MissingFile, StorageError
from quantry.store.jobs import QueueFull
from quantry.store.records import Conflict, NotFound

MEDIA_TYPE = "application/problem+json"

_CONTENT = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "The request is at fault.", "content": _CONTENT},
    "5XX": {"description": "The service is at fault.", "content": _CONTENT},
}

_log = logging.getLogger(__name__)


class Refusal(QuantryError):
    """An error that exists only in HTTP, with the status and the headers to answer it with."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(code, message)
        self.status: int = status
        self.headers = headers


_STOPPING = Refusal(503, "stopping", "This API is stopping. Try again.", {"Retry-After": "1"})


class Failures:
    """Middleware that answers unexpected errors, inside the middleware that adds ids and CORS."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        begun = False

        async def watch(message: Message) -> None:
            nonlocal begun
            begun = True
            await send(message)

        try:
            await self._app(scope, receive, watch)
        except (Exception, asyncio.CancelledError) as error:
            if scope["type"] != "http":
                raise
            # The server cancels the requests that are still open when it stops.
            fault = error if isinstance(error, Exception) else _STOPPING
            if fault is error:
                _log.exception("The request failed.")
            if not begun:
                await (await answer(Request(scope), fault))(scope, receive, send)


def install(app: FastAPI) -> None:
    """Make an application answer every error as a problem."""
    expected = (QuantryError, HTTPException, RequestValidationError, ClientDisconnect)
    for kind in (*expected, RedisError, OSError):
        app.add_exception_handler(kind, answer)
    app.add_middleware(Failures)


async def answer(request: Request, error: Exception) -> JSONResponse:
    """Return the response for an error, with the status that its kind calls for."""
    match error:
        case Refusal():
            return _problem(error.status, error.code, error.message, error.headers)
        case QueueFull():
            return _problem(429, error.code, error.message, {"Retry-After": "30"})
        case MissingFile():
            return _problem(410, error.code, error.message)
        case NotFound():
            return _problem(404, error.code, error.message)
        case Conflict():
            return _problem(409, error.code, error.message)
        case InputError():
            return _problem(422, error.code, error.message, fix=error.fix)
        case RequestValidationError():
            return _problem(422, "invalid_request", explain(error.errors()))
        case ClientDisconnect():
            return _problem(400, "incomplete_body", "The connection closed before the body's end.")
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            detail = f"{request.method} {request.url.path}: {error.detail}. /docs lists the calls."
            return _problem(error.status_code, code, detail, error.headers)
        case ResponseError():
            detail = "Redis refuses the work: it may be full or read-only. The log says more."
            return _outage(error, "redis_unavailable", detail)
        case RedisError():
            return _outage(error, "redis_unavailable", "Redis does not answer. Try again shortly.")
        case StorageError() | OSError():
            detail = "The service cannot use its storage, which may be full. Its log says more."
            return _outage(error, "storage_unavailable", detail)
    return _problem(500, "internal_error", "This is a bug in Quantry. The service's log says more.")


def _outage(error: Exception, code: str, detail: str) -> JSONResponse:
    _log.error("%s: %s: %s", code, type(error).__name__, error)
    return _problem(503, code, detail, {"Retry-After": "1"})


def _problem(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    fix: dict[str, Any] | None = None,
) -> JSONResponse:
    # A message may quote the request, and JSON can spell half a surrogate pair, which UTF-8 cannot.
    detail = detail.encode(errors="replace").decode()
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, fix=fix
    )
    return JSONResponse(problem.model_dump(), status, headers, MEDIA_TYPE)
