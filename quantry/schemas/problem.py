"""Errors as they cross HTTP, and validation errors in words."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from quantry.schemas.fixes import Fix
from quantry.schemas.measurements import Reported

# A judgement: a message must stay readable on one line.
_MOST_FAULTS_NAMED = 8


class Problem(Reported):
    """An error, as RFC 9457 describes it."""

    type: str = "about:blank"
    title: str = Field(description="The standard phrase for the HTTP status.")
    status: int = Field(description="The HTTP status of the response.")
    code: str = Field(description="A stable name for the kind of error, for programs to branch on.")
    detail: str = Field(description="The cause, and what to do about it.")
    fix: Fix = None


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Put pydantic's errors into one line that names each field."""
    faults = [_fault(error) for error in errors]
    hidden = len(faults) - _MOST_FAULTS_NAMED
    return "; ".join(faults[:_MOST_FAULTS_NAMED]) + (f"; and {hidden} more" if hidden > 0 else "")


def _fault(error: Mapping[str, Any]) -> str:
    unknown = error["type"] == "extra_forbidden"
    message: str = "no such field" if unknown else error["msg"].removeprefix("Value error, ")
    field = ".".join(map(str, error["loc"]))
    return f"`{field}`: {message}" if field else message
