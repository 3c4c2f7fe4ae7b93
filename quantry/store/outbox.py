"""The webhooks that are owed. A job's end and its entry here are one change, so none is lost."""

from collections.abc import Iterator

from redis import Redis

from quantry.schemas.job import Delivery, Job
from quantry.store.job_records import job_from
from quantry.store.records import Changes, as_hash, projects


class Outbox:
    """Hands out the webhooks that are due, and records each attempt."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._change = Changes(redis)

    def take(self, most: int, hold_seconds: float) -> Iterator[tuple[str, Job]]:
        """Yield up to `most` jobs of each project whose webhooks are due, with the project.

        One that is not noted within `hold_seconds` is due again.
        """
        for project in projects(self._redis):
            for flat in self._change("take_deliveries", project, most, round(hold_seconds * 1000)):
                yield project, job_from(as_hash(flat))

    def note(self, project: str, id: str, delivery: Delivery, retry_seconds: float | None) -> None:
        """Record an attempt. With `retry_seconds`, the webhook is due again after that time."""
        outcome = "retried" if delivery.status == "pending" else delivery.status
        retry = [] if retry_seconds is None else [round(retry_seconds * 1000)]
        self._change("note_delivery", project, id, delivery.model_dump_json(), outcome, *retry)
