"""HTTP with a service: trying again while it is away or busy, and its refusals as errors."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from quantry.errors import (
    ConflictError,
    InputError,
    NotFoundError,
    QuantryError,
    RateLimitedError,
    UnauthorizedError,
    UnavailableError,
)
from quantry.schemas.lenient import read_leniently
from quantry.schemas.problem import Problem, explain

Answer = TypeVar("Answer")
Model = TypeVar("Model", bound=BaseModel)

# The answer to an upload comes only once the service has inspected and stored all of it.
_TIMEOUT = httpx.Timeout(600, connect=10)
# Judgements, not tuned: a restart is noticed soon, and an outage is not flooded.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0
_STRANGER_SECONDS = 1.0
"""The patience for an address where nothing has ever listened, which is probably a mistake."""

_OUTAGES = (502, 503, 504)
_ERRORS: dict[int, type[QuantryError]] = {
    **dict.fromkeys((400, 413, 415, 422), InputError),
    **dict.fromkeys((401, 403), UnauthorizedError),
    **dict.fromkeys(_OUTAGES, UnavailableError),
    **dict.fromkeys((404, 410), NotFoundError),
    409: ConflictError,
    429: RateLimitedError,
}


class Connection:
    """An HTTP client for one service, which retries and turns refusals into errors."""

    def __init__(
        self, url: str, key: str, patience: float, transport: httpx.BaseTransport | None
    ) -> None:
        if not key.isprintable():
            raise InputError("invalid_key", "The key holds a line break. Give it on one line.")
        self._http = httpx.Client(
            base_url=_api_root(url),
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
            timeout=_TIMEOUT,
            transport=transport,
        )
        self.patience = patience
        self._listened = False

    def close(self) -> None:
        self._http.close()

    def call(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        """Make a request, through any short outage, and read its answer as `model`."""
        return self.retrying(lambda: self.call_once(model, method, path, **options))

    def retrying(
        self, attempt: Callable[[], Answer], done: Callable[[], int] = lambda: 0
    ) -> Answer:
        """Call `attempt` until the service serves it or the patience is spent.

        It must be safe to repeat, even if an earlier call took effect unseen. The patience starts
        anew whenever `done`, which counts a transfer's bytes, reaches a new height.
        """
        since, pause, most_done = None, _FIRST_PAUSE, 0
        while True:
            try:
                return attempt()
            except UnavailableError as error:
                if done() > most_done:
                    since, pause, most_done = None, _FIRST_PAUSE, done()
                since = since or time.monotonic()
                patience = (
                    self.patience if self._listened else min(self.patience, _STRANGER_SECONDS)
                )
                left, asked = since + patience - time.monotonic(), error.retry_after or 0
                if left <= asked:
                    raise
            # Scattered, so that the clients of one service do not all come back at once.
            time.sleep(min(asked + pause * random.uniform(0.5, 1), left))
            pause = min(pause * 2, _LONGEST_PAUSE)

    def call_once(self, model: type[Model], method: str, path: str, **options: Any) -> Model:
        """Make a request once, and read its answer as `model`."""
        with self.open(method, path, **options) as response:
            response.read()
        try:
            return read_leniently(model, response.json())
        except ValidationError as error:
            raise _stranger(response, f" ({explain(error.errors())})") from error
        except ValueError as error:
            raise _stranger(response) from error

    @contextmanager
    def open(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        """Make a request once, and yield a successful response whose body has yet to be read."""
        try:
            with self._http.stream(method, path, **options) as response:
                self._listened = True
                if not response.is_success:
                    raise _refusal(response)
                yield response
        except httpx.LocalProtocolError as error:
            raise InputError("invalid_request", f"The request cannot be sent: {error}") from error
        except httpx.TransportError as error:
            self._listened |= not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            address = self._http.base_url.netloc.decode()
            message = f"No answer from {address} ({error}). Is the service running there?"
            raise UnavailableError("unreachable", message) from error


def route(*parts: str) -> str:
    """Join ids and words into a path under `/v1`, quoting each."""
    if not all(part.strip(".") for part in parts):  # it would be the address of something else
        raise NotFoundError("not_found", "An id is empty. Give the one that the service returned.")
    return "/".join(quote(part, safe="", errors="replace") for part in parts)


def _api_root(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        root = httpx.URL(url.strip().rstrip("/").removesuffix("/v1") + "/v1/")
        if root.scheme in ("http", "https") and root.host:
            return root
    raise InputError("invalid_url", f"{url!r} is not a URL such as http://127.0.0.1:8000.")


def _refusal(response: httpx.Response) -> QuantryError:
    try:
        problem = Problem.model_validate_json(response.read())
    except ValidationError:
        return _stranger(response)
    kind = _ERRORS.get(response.status_code, QuantryError)
    return _traced(kind(problem.code, problem.detail, problem.fix), response)


def _stranger(response: httpx.Response, detail: str = "") -> QuantryError:
    """Return the error for an answer that came from a proxy, or from some other server."""
    status = response.status_code
    message = (
        f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}, and not as "
        f"Quantry does{detail}. Check the URL and any proxy."
    )
    # A bare 500 is how the HTTP server ends the requests that are still open when it stops.
    if status in (*_OUTAGES, 429, 500):
        kind = RateLimitedError if status == 429 else UnavailableError
        return _traced(kind("gateway_error", message), response)
    return _traced(QuantryError("unexpected_answer", message), response)


def _traced(error: QuantryError, response: httpx.Response) -> QuantryError:
    error.status, error.request_id = response.status_code, response.headers.get("x-request-id")
    if isinstance(error, UnavailableError):
        error.retry_after = _seconds(response.headers.get("retry-after", ""))
    return error


def _seconds(retry_after: str) -> float | None:
    """Read a `Retry-After` header, which holds a number of seconds or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return max(0, (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds())
    return None
