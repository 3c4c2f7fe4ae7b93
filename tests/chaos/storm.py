"""Running jobs on a cluster while its processes are killed, and accounting for every job."""

import random
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import psutil

from quantry.schemas.job import ENDED
from tests.chaos.cluster import PATIENCE_SECONDS
from tests.harness import until

KILLS = ("engine", "pool", "worker", "api", "redis")
FREEZE = "freeze"
_BACKLOG = 8


@dataclass
class Toll:
    """Each list has the ids of jobs, but `left_over`, which has paths in the storage."""

    accepted: list
    lost: list
    finished_twice: list
    failed: list
    damaged: list
    left_over: list
    delays: list
    """For each interrupted attempt, the seconds from its last event to the next attempt's first."""


class Storm:
    def __init__(self, cluster, request, seed):
        self._cluster = cluster
        self._request = request
        self._random = random.Random(seed)
        self._accepted = []
        self._unfinished = []

    def run(self, jobs, faults):
        """The faults are spread evenly over the jobs. One that finds no victim gets more jobs."""
        for number, fault in enumerate(faults, 1):
            until(lambda: self._backlog() <= _BACKLOG, PATIENCE_SECONDS)
            batch = jobs * number // len(faults) - len(self._accepted)
            if fault in ("api", "redis"):
                self._kill_during(batch, fault)
            else:
                self._submit(batch)
                until(lambda fault=fault: self._strike_a_worker(fault), PATIENCE_SECONDS)
        with suppress(AssertionError):  # what has not ended by then counts as lost
            until(lambda: not self._backlog(), PATIENCE_SECONDS)
        return self._toll()

    def _submit(self, count):
        for _ in range(count):
            self._accepted.append(self._cluster.submit(self._request))
            self._unfinished.append(self._accepted[-1])

    def _backlog(self):
        jobs = map(self._cluster.job, self._unfinished)
        self._unfinished = [job["id"] for job in jobs if job["status"] not in ENDED]
        return len(self._unfinished)

    def _kill_during(self, batch, fault):
        """While jobs are being submitted, so that it may fall between a write and its answer."""
        cluster = self._cluster
        victim = cluster.redis if fault == "redis" else self._random.choice(cluster.apis)
        submitter = threading.Thread(target=self._submit, args=[batch])
        submitter.start()
        time.sleep(self._random.uniform(0, 0.05))
        with victim.down():
            time.sleep(self._random.uniform(0, 1))
        submitter.join()

    def _strike_a_worker(self, fault):
        """At some moment of a job that it runs. False if none is running."""
        if not self._backlog():
            self._submit(1)
        if not (busy := self._cluster.busy()):
            return False
        worker, engine = self._random.choice(busy)
        try:
            pool = engine.parent().parent()
            time.sleep(self._random.uniform(0, 0.3))
            if fault == "engine":
                engine.kill()
            elif fault == "pool":
                pool.kill()
            elif fault == "worker":
                worker.process.kill()  # the rest of it must die unaided
                worker.process.wait()
                worker.start()
            else:
                with worker.frozen():
                    until(lambda: not self._backlog(), PATIENCE_SECONDS)
        except (psutil.NoSuchProcess, AttributeError):  # the job had just ended
            return False
        return True

    def _toll(self):
        cluster = self._cluster
        jobs = [job for job in map(cluster.job, self._accepted) if job["status"] in ENDED]
        stories = {job["id"]: cluster.story(job["id"]) for job in jobs}
        succeeded = [job for job in jobs if job["status"] == "succeeded"]
        with suppress(AssertionError):  # a thawed worker may still be clearing up
            until(lambda: not self._left_over(succeeded))
        return Toll(
            accepted=self._accepted,
            lost=[id for id in self._accepted if id not in stories],
            finished_twice=[
                id
                for id, story in stories.items()
                if any(status in ENDED for _, status in story[:-1])
            ],
            failed=[job["id"] for job in jobs if job not in succeeded],
            damaged=[job["id"] for job in succeeded if not cluster.is_whole(job)],
            left_over=self._left_over(succeeded),
            delays=[delay for story in stories.values() for delay in _delays(story)],
        )

    def _left_over(self, succeeded):
        folder = self._cluster.folder / "storage" / "default" / "jobs"
        stored = {str(path.relative_to(folder)) for path in folder.glob("*/*/*")}
        listed = {
            f"{job['id']}/{job['attempt']}/{artifact['name']}"
            for job in succeeded
            for artifact in job["artifacts"]
        }
        kept = tuple(f"{job['id']}/checkpoints/" for job in succeeded)
        return sorted(path for path in stored - listed if not path.startswith(kept))


def _delays(story):
    running = [
        (place, moment) for place, (moment, status) in enumerate(story) if status == "running"
    ]
    return [later - earlier for (a, earlier), (b, later) in pairwise(running) if b > a + 1]
