"""A job's calls to a device that its own worker lacks: an agent, or another worker's device.

A call waits in its device's line until it is answered, so nothing is lost with whoever took it. It
lapses unless its caller keeps renewing it. Its content, files and answer lie in the storage.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import cast

from redis import Redis

from quantry.catalog.devices import is_agent
from quantry.store.job_records import checked
from quantry.store.records import key

STEPS = "quantry:steps"
"""The lines that wait for a worker, as `PROJECT JOB DEVICE`."""

# A judgement: a caller renews its call many times in this.
_LAPSE_SECONDS = 30
_NAME = re.compile(r"(job_[0-9a-f]+)\.([0-9a-f]+)")


def pause(waited: float) -> float:
    """The seconds until the next look at a line, which grow with those spent waiting."""
    return min(max(waited / 10, 0.002), 0.25)


def calls_key(project: str, job: str) -> str:
    """Return the storage key of the folder of all a job's calls."""
    return f"{project}/jobs/{checked(job)}/calls"


@dataclass(frozen=True)
class Call:
    """One request to a device."""

    project: str
    job: str
    device: str
    id: str

    @classmethod
    def named(cls, project: str, device: str, name: str) -> "Call | None":
        """Read a call's `name`, or return None if that is malformed."""
        match = _NAME.fullmatch(name)
        return cls(project, match[1], device, match[2]) if match else None

    @property
    def name(self) -> str:
        return f"{self.job}.{self.id}"

    def blob(self, name: str) -> str:
        """Return the storage key of a file that this job shares with this device alone."""
        return f"{calls_key(self.project, self.job)}/{self.device.replace(':', '-')}/{name}"

    @property
    def content(self) -> str:
        return self.blob(f"{self.id}.call")

    @property
    def answer(self) -> str:
        return self.blob(f"{self.id}.answer")


@dataclass(frozen=True)
class Step:
    """The part of a job that another worker's device does."""

    project: str
    job: str
    device: str

    def __str__(self) -> str:
        return f"{self.project} {self.job} {self.device}"


class Calls:
    """The lines of calls, and who serves each step."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def renew(self, call: Call, files: Collection[str]) -> tuple[bool, int]:
        """Keep a call in line. Return whether it is answered, and how often it was taken."""
        record, line = _record(call), _line(call.project, call.device, call.job)
        with self._redis.pipeline() as writes:
            writes.hset(record, "files", " ".join(files))
            writes.expire(record, _LAPSE_SECONDS)
            writes.zadd(line, {call.name: float(self._redis.time()[0])}, nx=True)
            writes.expire(line, _LAPSE_SECONDS)
            if not is_agent(call.device):
                writes.sadd(STEPS, str(Step(call.project, call.job, call.device)))
            writes.hmget(record, ["answered", "taken"])
            answered, taken = writes.execute()[-1]
        return bool(answered), int(taken or 0)

    def withdraw(self, call: Call) -> None:
        self._redis.delete(_record(call))
        self._redis.zrem(_line(call.project, call.device, call.job), call.name)

    def take(self, project: str, device: str, job: str = "") -> Call | None:
        """Return the oldest unanswered call to an agent, or of one job to a worker's device."""
        line = _line(project, device, job)
        for name in cast(list[str], self._redis.zrange(line, 0, -1)):
            call = Call.named(project, device, name)
            if call and self.is_open(call):
                self._count(call, "taken")
                return call
            self._redis.zrem(line, name)
        return None

    def is_open(self, call: Call) -> bool:
        """Whether somebody still waits for the call's answer."""
        files, answered = cast(
            list[str | None], self._redis.hmget(_record(call), ["files", "answered"])
        )
        return files is not None and not answered

    def files(self, call: Call) -> list[str]:
        """Return the hashes of the files that the call may need."""
        return cast(str, self._redis.hget(_record(call), "files") or "").split()

    def mark_answered(self, call: Call) -> None:
        self._count(call, "answered")

    def claim_step(self, devices: Collection[str], worker: str, seconds: float) -> Step | None:
        """Lease a step on one of these devices that has a call waiting and nobody serving it."""
        for name in sorted(cast(set[str], self._redis.smembers(STEPS))):
            step = Step(*name.split())
            if not self._redis.exists(_line(step.project, step.device, step.job)):
                self._redis.srem(STEPS, name)
            elif step.device in devices and self._redis.set(
                _lease(step), worker, nx=True, px=round(seconds * 1000)
            ):
                return step
        return None

    def hold_step(self, step: Step, seconds: float) -> None:
        """Renew a step's lease, or with 0 seconds end it."""
        self._redis.pexpire(_lease(step), round(seconds * 1000))

    def is_served(self, step: Step) -> bool:
        return bool(self._redis.exists(_lease(step)))

    def _count(self, call: Call, field: str) -> None:
        with self._redis.pipeline() as writes:
            writes.hincrby(_record(call), field)
            writes.expire(_record(call), _LAPSE_SECONDS)
            writes.execute()


def _record(call: Call) -> str:
    return key(call.project, "call", call.device, call.name)


def _line(project: str, device: str, job: str) -> str:
    return key(project, "line", device, *([] if is_agent(device) else [job]))


def _lease(step: Step) -> str:
    return key(step.project, "step", step.job, step.device)
