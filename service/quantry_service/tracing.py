"""Giving each request an id, a line in the log and a place in the metrics."""

import logging
import re
import secrets
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from quantry.hosting import logs
from quantry_service.auth import READS
from quantry_service.metrics import Metrics

_GIVEN_ID = re.compile(r"[\w.:=+/-]{1,128}", re.ASCII)
_JOB_ROUTE = re.compile("/v1/jobs/(job_[0-9a-f]+)")

_log = logging.getLogger(__name__)


class Tracing:
    """Middleware that gives each request an id, logs its answer and times it."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        id = given if _GIVEN_ID.fullmatch(given) else f"req_{secrets.token_hex(8)}"
        started = time.perf_counter()

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"x-request-id", id.encode())]
                self._record(scope, message["status"], time.perf_counter() - started)
            await send(message)

        with logs.context(request_id=id):
            if job := _JOB_ROUTE.match(scope["path"]):
                logs.note(job_id=job[1])
            await self._app(scope, receive, send_with_id)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's name and not its path, of which a caller could make any number.
        self._metrics.observe(getattr(scope.get("route"), "name", "other"), status, seconds)
        method, path = scope["method"], scope["path"]
        level = logging.DEBUG if method in READS and status < 400 else logging.INFO
        if _log.isEnabledFor(level):
            with logs.context(method=method, path=path, status=status, ms=round(seconds * 1e3, 1)):
                _log.log(level, "%s %s %d", method, path, status)
