"""The agent's calls to its service, which are all the network traffic that it has."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import HTTPRedirectHandler, Request, build_opener

CALL_HEADER = "Quantry-Call"
"""It names a call as `JOB.CALL`."""

_SILENCE_SECONDS, _CHUNK_BYTES = 60, 1 << 20
_PASSING = (408, 429)


class Refused(Exception):
    """The service refused a request, and would do so again."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class _NoRedirects(HTTPRedirectHandler):
    """A redirection would take the key to another address."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Link:
    """Raises `OSError` or `HTTPException` while the service is away, and otherwise `Refused`."""

    def __init__(self, url: str, name: str, key: str) -> None:
        root = url.strip().rstrip("/")
        self._url = f"{root if root.endswith('/v1') else root + '/v1'}/agents/{quote(name, '')}"
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._instance, self._opener = secrets.token_hex(8), build_opener(_NoRedirects)

    def announce(self, hardware: dict[str, Any], cores: int | None, first: bool) -> None:
        """Say that this agent is alive. The `first` time, it takes the name from any other."""
        facts = {"instance": self._instance, "first": first, "hardware": hardware, "cores": cores}
        self._open("", json.dumps(facts).encode(), "application/json").close()

    def next_call(self) -> tuple[str, bytes] | None:
        """A call's name and content, if one comes within a few seconds."""
        with self._open(f"/calls?instance={self._instance}", b"") as response:
            name = response.headers.get(CALL_HEADER)
            return (name, response.read()) if name else None

    def file(self, call: str, sha256: str) -> Iterator[bytes]:
        with self._open(f"/calls/{call}/files/{sha256}", None) as response:
            yield from iter(lambda: response.read(_CHUNK_BYTES), b"")

    def answer(self, call: str, content: bytes) -> None:
        self._open(f"/calls/{call}", content).close()

    def _open(self, path: str, body: bytes | None, kind: str = "application/octet-stream") -> Any:
        request = Request(self._url + path, body, {**self._headers, "Content-Type": kind})
        try:
            return self._opener.open(request, timeout=_SILENCE_SECONDS)
        except HTTPError as error:
            if error.code >= 500 or error.code in _PASSING:
                raise
            if error.headers.get_content_type() != "application/problem+json":
                message = f"{error}, which is not how Quantry answers. Check the URL."
                raise Refused("unexpected_answer", message) from error
            problem = json.load(error)
            raise Refused(problem["code"], problem["detail"]) from error
