"""`/metrics`, for Prometheus. It needs no key, so no label names a project or a job."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from redis import RedisError

from quantry.schemas.devices import route_of
from quantry.store import Store
from quantry.store.records import TALLIES, projects
from quantry_service.context import Shared

# In seconds. A judgement: steps of about five, from a status read to a long poll.
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)

# By the first part of a tally's name in Redis, whose other parts are the labels' values.
_TALLIES: dict[str, tuple[str, str, list[str]]] = {
    "starts": ("job_starts", "Attempts that workers began.", []),
    "ended": ("jobs_ended", "Jobs that ended.", ["kind", "status"]),
    "verdict": ("job_verdicts", "Verdicts of jobs that succeeded.", ["verdict"]),
    "reused": ("jobs_reused", "Jobs answered from an earlier result.", []),
    "interruptions": ("job_interruptions", "Attempts lost with an engine or a worker.", []),
    "runs": ("job_runs", "Attempts that succeeded.", ["kind"]),
    "run_ms": ("job_run_seconds", "Time taken by attempts that succeeded.", ["kind"]),
    "webhook": ("webhook_attempts", "Webhooks sent, by what came of it.", ["outcome"]),
}

router = APIRouter(tags=["service"])


class Metrics:
    """The metrics of this API process alone: its requests, memory and CPU time."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = Histogram(
            "quantry_http_request_seconds",
            "Time until the answer began.",
            ["operation", "status"],
            buckets=_BUCKETS,
            registry=self.registry,
        )

    def observe(self, operation: str, status: int, seconds: float) -> None:
        self._requests.labels(operation, status).observe(seconds)


class _SharedMetrics(Collector):
    """The metrics of the whole service, which every API reads from Redis and reports alike."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            found = [*self._gauges(), *self._counters()]
        except RedisError:
            found = []
        yield GaugeMetricFamily("quantry_redis_up", "Whether Redis answers.", int(bool(found)))
        yield from found

    def _gauges(self) -> Iterator[Metric]:
        workers = self._store.workers.alive()
        states = self._store.queue.states(projects(self._store.redis), workers)
        for name, field, meaning in (
            ("jobs_queued", "queued", "Jobs that wait."),
            ("jobs_running", "running", "Jobs that run."),
            ("queue_oldest_seconds", "oldest_seconds", "Since the first that waits was submitted."),
            ("queue_workers", "workers", "Live workers that serve the queue."),
        ):
            gauge = GaugeMetricFamily(f"quantry_{name}", meaning, labels=["queue"])
            for state in states:
                gauge.add_metric([route_of(state.devices)], getattr(state, field))
            yield gauge
        yield GaugeMetricFamily("quantry_workers", "Live workers.", len(workers))

    def _counters(self) -> Iterator[Metric]:
        tallies = Counter({first: 0 for first, (*_, labels) in _TALLIES.items() if not labels})
        for name, value in cast(dict[str, str], self._store.redis.hgetall(TALLIES)).items():
            tallies[name] = int(value)
        for wanted, (name, meaning, labels) in _TALLIES.items():
            counter = CounterMetricFamily(f"quantry_{name}", meaning, labels=labels)
            for tally, count in sorted(tallies.items()):
                first, *values = tally.split(":")
                if first == wanted:
                    counter.add_metric(values, count / 1000 if first.endswith("_ms") else count)
            yield counter


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(request: Request, backend: Shared) -> PlainTextResponse:
    """Returns the service's metrics in Prometheus's text format."""
    own, shared = request.app.state.metrics.registry, _SharedMetrics(backend.store)
    text = generate_latest(own) + generate_latest(shared)
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
