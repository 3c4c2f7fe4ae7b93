"""What every kind of record in Redis shares: its project's prefix, the clock, and the scripts."""

from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, cast

from redis import Redis

from quantry.errors import InputError

PROJECTS = "quantry:projects"
"""The projects that have stored anything, in the order of their last turns at a worker."""
TALLIES = "quantry:tallies"
"""Counts of what has happened, over all projects."""

# Each long poll holds a connection, so the pool's default of 100 would be a limit on clients.
CONNECTION_OPTIONS: dict[str, Any] = {"decode_responses": True, "max_connections": 10_000}

_PARTS = ("records", "jobs", "leases", "uploads", "outbox")
_DISPATCH = "return api[ARGV[1]](unpack(ARGV, 3))"


class NotFound(InputError):
    """The project has no such record."""

    def __init__(self, kind: str, id: str) -> None:
        message = f"There is no {kind} {id!r}. GET /v1/{kind}s lists those that there are."
        super().__init__("not_found", message)


class Conflict(InputError):
    """A record's state does not allow what was asked."""


def key(project: str, *parts: str) -> str:
    """Return the Redis key of something that belongs to a project."""
    return ":".join(("quantry", project, *parts))


def lua(name: str) -> str:
    """Return the text of a script in the folder `lua`."""
    return (files(__package__) / "lua" / f"{name}.lua").read_text(encoding="utf-8")


class Changes:
    """Calls the functions of `api` in the folder `lua`."""

    def __init__(self, redis: Redis) -> None:
        self._script = redis.register_script("\n".join([*map(lua, _PARTS), _DISPATCH]))

    def __call__(self, function: str, project: str, *arguments: str | int) -> Any:
        return self._script(args=[function, project, *arguments])


def as_hash(flat: list[str]) -> dict[str, str]:
    """Turn a hash as a script returns it, names and values in turn, into a dictionary."""
    return dict(zip(flat[::2], flat[1::2], strict=True))


def now(redis: Redis) -> datetime:
    """Return the time by Redis's clock, which is the one that every machine shares."""
    seconds, microseconds = redis.time()
    return datetime.fromtimestamp(seconds + microseconds / 1e6, UTC)


def milliseconds(moment: datetime) -> int:
    """Return a moment as records and indexes hold it."""
    return int(moment.timestamp() * 1000)


def projects(redis: Redis) -> list[str]:
    """Return all projects, starting with the one that has waited longest for a worker."""
    return cast(list[str], redis.zrange(PROJECTS, 0, -1))


def due(redis: Redis, index: str, moment: datetime, most: int = 500) -> list[str]:
    """Return the first members of an index by time, up to that moment."""
    return cast(list[str], redis.zrangebyscore(index, "-inf", milliseconds(moment), 0, most))


def before(cursor: str | None) -> str:
    """Return the upper bound on an index's scores for the page after a cursor."""
    return "+inf" if cursor is None else f"({cursor}"
