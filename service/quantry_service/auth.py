"""Authentication: deciding who is let in, before any route runs or any body is read."""

import re
import secrets
from contextlib import nullcontext, suppress
from urllib.parse import urlsplit

from fastapi import Request
from redis import Redis, RedisError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from quantry.errors import InputError, QuantryError
from quantry.hosting import logs
from quantry.hosting.settings import Settings, is_loopback
from quantry.schemas.access import DEFAULT_PROJECT, Access, Key
from quantry.store.keys import Keys
from quantry.store.live import Live
from quantry.store.records import CONNECTION_OPTIONS
from quantry_service.problems import Refusal, answer
from quantry_service.rates import Rates

READS = ("GET", "HEAD", "OPTIONS")

_AGENTS = re.compile("/v1/agents/([^/]+)")
_FULL_ACCESS = Access(project=DEFAULT_PROJECT)


def check_exposure(settings: Settings) -> None:
    """Refuse to offer a service that has no key to other machines."""
    if settings.api_key or is_loopback(settings.host):
        return
    advice = "Set QUANTRY_API_KEY, make a key with `quantry keys create`, or use 127.0.0.1."
    try:
        with Redis.from_url(settings.redis_url, **CONNECTION_OPTIONS) as redis:
            if any(key.revoked_at is None for key in Keys(redis).all()):
                return
        reason = "there is no API key"
    except RedisError:
        reason = "Redis does not answer to say whether there is an API key"
    message = f"Other machines could reach {settings.host}, and {reason}. {advice}"
    raise InputError("key_required", message)


class Authenticator:
    """Middleware that checks a request's key, host and rate.

    It leaves the caller's `Access` in the scope's `auth`.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        key = settings.api_key
        self._first_key = key.get_secret_value().strip().encode() if key else None
        self._locked = bool(key) or not is_loopback(settings.host)
        self._origins = set(settings.cors_origins)
        self._rates = Rates(settings.max_requests_per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            try:
                await self._admit(scope)
            except (QuantryError, RedisError) as error:
                refusal = await answer(Request(scope), error)
                await refusal(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _admit(self, scope: Scope) -> None:
        headers, live = Headers(scope=scope), scope["app"].state.backend.live
        if live.silent and scope["path"].startswith(("/v1/", "/readyz")):
            raise RedisError("It is frozen or cut off.")  # or each call would wait to find out
        if foreign := self._foreign(headers):
            with suppress(RedisError) if scope["path"] == "/healthz" else nullcontext():
                if not await self._is_locked(live):
                    raise foreign
        if not scope["path"].startswith("/v1/"):
            return
        access = scope["auth"] = await self._identify(headers, live)
        key_id = access.id if isinstance(access, Key) else None
        logs.note(project=access.project, key_id=key_id)
        self._rates.count(key_id or "")
        if isinstance(access, Key) and access.agent:
            _admit_agent(access.agent, scope)
        elif access.read_only and scope["method"] not in READS:
            raise Refusal(403, "read_only", "This key can only read. Use one that may write.")

    async def _is_locked(self, live: Live) -> bool:
        self._locked = self._locked or await live.has_keys()  # and then for good
        return self._locked

    async def _identify(self, headers: Headers, live: Live) -> Access:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        # Latin-1 gives back the header's own bytes.
        secret = given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
        if not secret:
            fault = "Send a key as `Authorization: Bearer KEY`; clients read QUANTRY_API_KEY."
        elif self._first_key and secrets.compare_digest(secret, self._first_key):
            return _FULL_ACCESS
        elif not (key := await live.key(secret)):
            fault = "That key is not this service's. Check it."
        elif key.revoked_at:
            fault = "That key has been revoked. Ask the service's operator for another."
        else:
            return key
        if await self._is_locked(live):
            raise Refusal(401, "unauthorized", fault, {"WWW-Authenticate": "Bearer"})
        return _FULL_ACCESS

    def _foreign(self, headers: Headers) -> Refusal | None:
        """Return the refusal that a service with no keys gives another site's request, if this is
        one.

        Any web page that the user opens could otherwise use the service.
        """
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not _names_loopback(host):
            message = (
                "A service with no API key answers only as localhost or 127.0.0.1. "
                "To reach it by another name, make a key with `quantry keys create`."
            )
            return Refusal(403, "foreign_host", message)
        if origin is None or origin in self._origins or origin.partition("://")[2] == host:
            return None
        message = (
            "A service with no API key answers no other site's pages. "
            "Name that site in QUANTRY_CORS_ORIGINS."
        )
        return Refusal(403, "foreign_origin", message)


def _admit_agent(name: str, scope: Scope) -> None:
    found = _AGENTS.match(scope["path"])
    if not found or found[1] != name or scope["method"] == "DELETE":
        message = f"This key can only be the agent {name!r}. Use another key for anything else."
        raise Refusal(403, "agent_only", message)


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    return False
