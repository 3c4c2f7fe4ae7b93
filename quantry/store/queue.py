"""Handing jobs to workers, on leases. A Celery message names no job: it only wakes a worker."""

import json
import ssl
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from celery import Celery
from kombu.exceptions import OperationalError
from redis import Redis, RedisError

from quantry.catalog.devices import DEVICES
from quantry.hosting.settings import Settings
from quantry.schemas.devices import route_of, routes_served
from quantry.schemas.job import Job, JobError
from quantry.schemas.queue import QueueState
from quantry.schemas.worker import Worker
from quantry.store.job_records import job_from
from quantry.store.records import Changes, as_hash, projects
from quantry.store.results import Results
from quantry.store.reuse import result_digest
from quantry.store.routing import can_run, shared_home
from quantry.store.workers import Workers

WAKE_TASK, STEP_TASK = "quantry.take_job", "quantry.take_step"

_ROUTES = routes_served(DEVICES)
# In each queue. A judgement, not tuned: the reaper tops them up every second, and workers start
# fewer jobs than this in a second.
_MOST_MESSAGES = 256

_WORKER_LOST = JobError(
    code="worker_lost",
    message="The job kept losing its worker. "
    "Check the workers' logs and memory, and submit it again.",
)


def queue_name(route: str) -> str:
    """Return the name of the Celery queue that wakes the workers of a route."""
    return f"quantry:wake:{route}"


def celery_app(redis_url: str) -> Celery:
    """Return a Celery application that uses this Redis as its broker."""
    app = Celery("quantry", set_as_current=False)
    url = urlsplit(redis_url)
    if url.scheme == "unix":
        database = parse_qs(url.query).get("db", ["0"])[0]
        redis_url = f"redis+socket://{url.netloc}{url.path}?virtual_host={database}"
    app.conf.update(
        broker_url=redis_url,
        broker_use_ssl=url.scheme == "rediss" and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        broker_transport_options={
            # For a Redis whose machine has vanished without closing its connections.
            "socket_timeout": 5,
            "health_check_interval": 10,
            # The reaper replaces lost messages. And if Redis died during an acknowledgement, the
            # worker would count that message as its one in hand, and never take another.
            "ack_emulation": False,
        },
        task_ignore_result=True,
        task_publish_retry=False,
        # Spares a warning. It cancels only tasks that are acknowledged late, which ours is not.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        worker_disable_prefetch=True,
        worker_enable_remote_control=False,
        worker_proc_alive_timeout=600,  # a pool process loads the engine, within its own limits
    )
    return app


@dataclass(frozen=True)
class Lease:
    """One attempt at a job. Each call answers whether the attempt was still the job's own."""

    project: str
    job: Job
    seconds: float
    _digest: str
    _change: Changes

    def renew(self, stage: str, progress: float) -> bool:
        return self._call("heartbeat", round(self.seconds * 1000), stage, f"{round(progress, 3):g}")

    def succeed(self, result: dict[str, Any], report: str) -> bool:
        """End the job with a report. `result` holds the fields that the job gains."""
        return self._call("succeed", self._digest, json.dumps(result), report)

    def reuse(self, results: Results) -> bool:
        """End the job with the result of an identical one that ended while it waited, if any."""
        earlier = results.reusable(self.project, [self._digest]) if self.job.reuse else []
        return bool(earlier) and self._call("reuse", *earlier)

    def fail(self, error: JobError) -> bool:
        return self._call("fail", error.model_dump_json())

    def interrupt(self, error: JobError) -> bool:
        """Queue the job again, or fail it with `error` if that has happened too often."""
        return self._call("interrupt", error.model_dump_json())

    def _call(self, function: str, *arguments: str | int) -> bool:
        return bool(self._change(function, self.project, self.job.id, self.job.attempt, *arguments))


class Queue:
    """Wakes workers, leases jobs to them, and takes back the jobs that they lose."""

    def __init__(
        self, redis: Redis, results: Results, workers: Workers, settings: Settings
    ) -> None:
        self.celery = celery_app(settings.redis_url)
        self._redis = redis
        self._results = results
        self._workers = workers
        self._change = Changes(redis)
        self._lease_seconds = settings.lease_seconds

    def wake(self) -> None:
        """Send messages until there is one for each queued job, which also replaces lost ones."""
        waiting = Counter[str]()
        for state in self.states(projects(self._redis)):
            home = state.devices[1:] and shared_home(state.devices, self._offers())
            waiting[queue_name(home or route_of(state.devices))] += state.queued
        for name, count in waiting.items():
            for _ in range(min(count, _MOST_MESSAGES) - self._redis.llen(name)):
                self._send(WAKE_TASK, name)

    def ask_for_step(self, device: str) -> None:
        """Wake a worker that has this device, for a step of a job that runs on another."""
        self._send(STEP_TASK, queue_name(device))

    def _send(self, task: str, queue: str) -> None:
        try:
            self.celery.send_task(task, queue=queue)
        except OperationalError as error:
            raise RedisError(error) from error

    def _offers(self) -> list[list[str]]:
        return [worker.devices for worker in self._workers.alive()]

    def states(
        self, of_projects: Sequence[str], workers: Sequence[Worker] = ()
    ) -> list[QueueState]:
        """Describe the queues that hold these projects' jobs, or that one of the workers serves."""
        depths = [self._change("depths", project, *_ROUTES) for project in of_projects]
        states = [
            QueueState(
                devices=route.split("+"),
                queued=sum(depth[at][0] for depth in depths),
                running=sum(depth[at][1] for depth in depths),
                oldest_seconds=max((depth[at][2] for depth in depths), default=0) / 1000,
                workers=sum(can_run(route.split("+"), [one.devices]) for one in workers),
            )
            for at, route in enumerate(_ROUTES)
        ]
        return [state for state in states if state.queued or state.running or state.workers]

    def claim(self, worker: Worker) -> Lease | None:
        """Lease the oldest job that a worker can do, of the project whose turn it is."""
        while (lease := self._claim(worker)) and lease.reuse(self._results):
            pass
        return lease

    def _claim(self, worker: Worker) -> Lease | None:
        lease_ms, routes = round(self._lease_seconds * 1000), routes_served(worker.devices)
        offers = self._offers()
        shared = [one for one in _ROUTES if shared_home(one.split("+"), offers) in worker.devices]
        for project in projects(self._redis):
            if flat := self._change(
                "claim", project, worker.id, lease_ms, len(routes), *routes, *shared
            ):
                record = as_hash(flat)
                job = job_from(record)
                digest = result_digest(record["work"], job.devices, worker)
                return Lease(project, job, self._lease_seconds, digest, self._change)
        return None

    def hand_back(self, worker: str) -> None:
        """Queue a stopping worker's jobs again, with no interruption counted against them."""
        for project in projects(self._redis):
            self._change("hand_back", project, worker)

    def reap(self) -> list[str]:
        """Take back the jobs whose leases ran out. Safe to run in several processes at once."""
        error, grace_ms = _WORKER_LOST.model_dump_json(), round(self._lease_seconds * 1000 / 5)
        lost = (self._change("reap", one, error, grace_ms) for one in projects(self._redis))
        return [id for ids in lost for id in ids]
