"""What every kind of record in Redis shares: its project's prefix, the clock, and paging."""

from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, cast

from redis import Redis

from quantry.errors import InputError

DEFAULT_PROJECT = "default"
PROJECTS = "quantry:projects"
"""The projects that have had jobs, scored by when one of theirs last started."""

# Each long poll holds a connection, so the pool's default of 100 would be a limit on clients.
CONNECTION_OPTIONS: dict[str, Any] = {"decode_responses": True, "max_connections": 10_000}


class NotFound(InputError):
    """No such record in this project."""

    def __init__(self, kind: str, id: str) -> None:
        message = f"There is no {kind} {id!r}. GET /v1/{kind}s lists those that there are."
        super().__init__("not_found", message)


class Conflict(InputError):
    """The record's state does not allow this."""


def key(project: str, *parts: str) -> str:
    return ":".join(("quantry", project, *parts))


class Changes:
    """Calls the functions of `records.lua`."""

    def __init__(self, redis: Redis) -> None:
        self._script = redis.register_script((files(__package__) / "records.lua").read_bytes())

    def __call__(self, function: str, project: str, *arguments: str | int) -> Any:
        return self._script(args=[function, key(project, ""), *arguments])


def now(redis: Redis) -> datetime:
    """By Redis's clock, which is the one that every machine shares."""
    seconds, microseconds = redis.time()
    return datetime.fromtimestamp(seconds + microseconds / 1e6, UTC)


def page_of(
    redis: Redis, index: str, cursor: str | None, limit: int
) -> tuple[list[str], str | None]:
    """Ids, newest first, and the next cursor. An index's scores are a sequence, so never tie."""
    newest = "+inf" if cursor is None else f"({cursor}"
    rows = cast(
        list[tuple[str, float]],
        redis.zrevrangebyscore(index, newest, "-inf", start=0, num=limit + 1, withscores=True),
    )
    return [id for id, _ in rows[:limit]], str(int(rows[limit - 1][1])) if rows[limit:] else None
