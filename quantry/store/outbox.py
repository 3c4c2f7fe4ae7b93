"""The webhooks that are owed. A job's end and its entry here are one change, so none is lost."""

from collections.abc import Iterator

from redis import Redis

from quantry.schemas.job import Delivery
from quantry.store.records import Changes, projects


class Outbox:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._change = Changes(redis)

    def take(self, most: int, hold_seconds: float) -> Iterator[tuple[str, str]]:
        """The project and id of jobs that are due, `most` of each project.

        One that is not noted within `hold_seconds` is due again.
        """
        for project in projects(self._redis):
            for id in self._change("take_deliveries", project, most, round(hold_seconds * 1000)):
                yield project, id

    def note(self, project: str, id: str, delivery: Delivery, retry_seconds: float | None) -> None:
        outcome = "retried" if delivery.status == "pending" else delivery.status
        retry = [] if retry_seconds is None else [round(retry_seconds * 1000)]
        self._change("note_delivery", project, id, delivery.model_dump_json(), outcome, *retry)
