"""The logs of the API and the workers: a JSON object a line, or text for a terminal."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

from quantry.hosting.settings import Settings

_OURS = ("quantry", "quantry_service", "quantry_workers")
# Operators filter on `logger`, so its values stay `service.*` and `workers.*` as released.
_PUBLISHED_NAMES = {"quantry_service.background": "service.chores"}
_fields: ContextVar[dict[str, object]] = ContextVar("fields")


def configure(settings: Settings) -> None:
    """Send this process's log to standard error, in the format and at the level that are set."""
    text = settings.log_format == "text" or (settings.log_format is None and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_TextLines() if text else _JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for name in _OURS:
        logging.getLogger(name).setLevel(settings.log_level.upper())


@contextmanager
def context(**fields: object) -> Iterator[None]:
    """Put these fields on every line that is logged meanwhile by this thread or task."""
    token = _fields.set(_fields.get({}) | fields)
    try:
        yield
    finally:
        _fields.reset(token)


def note(**fields: object) -> None:
    """Add fields to the context that is open, from any thread that inherited it."""
    _fields.get({}).update(fields)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": _PUBLISHED_NAMES.get(record.name) or record.name.removeprefix("quantry_"),
            "message": record.getMessage(),
            **_fields.get({}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        elif record.exc_text:  # a record that an engine's process sent
            line["traceback"] = record.exc_text
        return json.dumps(line, default=str)


class _TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        job = _fields.get({}).get("job_id")
        subject = f" [{job}]" if job and str(job) not in record.message else ""
        # A message may quote a user, who must not be able to add lines or drive the terminal.
        message = repr(record.message + subject)[1:-1]
        return f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:<7} {message}"
