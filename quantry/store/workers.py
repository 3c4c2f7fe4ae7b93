"""The workers that are alive. They serve every project, so their records belong to none."""

from typing import cast

from redis import Redis

from quantry.schemas.worker import Worker
from quantry.store.records import now

RECORDS = "quantry:workers"
EXPIRIES = "quantry:workers:expiry"


class Workers:
    """The list of live workers, on which each stays for as long as it keeps announcing itself."""

    def __init__(self, redis: Redis, lease_seconds: float) -> None:
        self._redis = redis
        self._lease_seconds = lease_seconds

    def announce(self, worker: Worker) -> None:
        """List a worker for one more lease, and forget those whose leases ran out."""
        moment = now(self._redis).timestamp()
        for id in cast(list[str], self._redis.zrangebyscore(EXPIRIES, "-inf", moment)):
            self.withdraw(id)
        with self._redis.pipeline() as writes:
            writes.hset(RECORDS, worker.id, worker.model_dump_json())
            writes.zadd(EXPIRIES, {worker.id: moment + self._lease_seconds})
            writes.execute()

    def withdraw(self, id: str) -> None:
        with self._redis.pipeline() as writes:
            writes.hdel(RECORDS, id)
            writes.zrem(EXPIRIES, id)
            writes.execute()

    def alive(self) -> list[Worker]:
        moment = now(self._redis).timestamp()
        ids = cast(list[str], self._redis.zrangebyscore(EXPIRIES, moment, "+inf"))
        records = cast(list[str | None], self._redis.hmget(RECORDS, ids)) if ids else []
        workers = [Worker.model_validate_json(record) for record in records if record]
        return sorted(workers, key=lambda worker: worker.started_at, reverse=True)
