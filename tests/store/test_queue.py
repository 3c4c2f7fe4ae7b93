import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from quantry.cli.redis_server import find_redis, redis_command
from quantry.schemas.job import JobError
from quantry.store import Store
from quantry.store.queue import celery_app, queue_name
from tests.harness import running, until
from tests.store.conftest import worker

CRASH = JobError(code="engine_crashed", message="It crashed.")


@pytest.fixture
def hasty(store, store_settings):
    """The same stores, with leases that run out at once."""
    return Store(store_settings.model_copy(update={"lease_seconds": 0.01}))


def test_each_job_is_claimed_once(store, submit):
    ids = [submit().id for _ in range(10)]
    with ThreadPoolExecutor(8) as pool:
        leases = pool.map(lambda n: store.queue.claim(worker(f"w{n}")), range(30))
    assert sorted(lease.job.id for lease in leases if lease) == sorted(ids)


def test_projects_take_turns_and_each_is_first_in_first_out(store, submit):
    a1, a2, b1 = submit("a"), submit("a"), submit("b")
    assert [store.queue.claim(worker()).job.id for _ in range(3)] == [a1.id, b1.id, a2.id]


def test_a_late_result_is_refused(hasty, submit):
    id = submit().id
    frozen = hasty.queue.claim(worker("frozen"))
    assert until(hasty.queue.reap) == [id]
    fresh = hasty.queue.claim(worker("fresh"))
    assert not frozen.renew("solve", 0.5)
    assert not frozen.fail(CRASH)
    assert not frozen.succeed({"summary": "late"}, "{}")
    assert fresh.succeed({"summary": "fresh"}, "{}")
    assert fresh.succeed({"summary": "again"}, "{}")
    assert not frozen.succeed({"summary": "late"}, "{}")
    job = hasty.jobs.get("default", id)
    assert (job.status, job.summary, job.attempt, job.progress) == ("succeeded", "fresh", 2, 1)


def test_interruptions_are_counted_by_cause(hasty, submit):
    id = submit().id
    for _ in range(2):
        hasty.queue.claim(worker()).interrupt(CRASH)
    for status in ["queued"] * 9 + ["failed"]:
        hasty.queue.claim(worker())
        until(hasty.queue.reap)
        assert hasty.jobs.get("default", id).status == status
    assert hasty.jobs.get("default", id).error.code == "worker_lost"


def test_a_live_lease_is_left_alone(store, hasty, submit):
    submit()
    store.queue.claim(worker())
    time.sleep(0.05)
    assert hasty.queue.reap() == []


def test_an_overdue_lease_can_still_be_renewed_after_each_outage(hasty, submit):
    id = submit().id
    lease = hasty.queue.claim(worker())
    for _ in range(2):
        time.sleep(0.05)
        assert hasty.queue.reap() == []
        assert lease.renew("solve", 0.5)
    assert until(hasty.queue.reap) == [id]


def test_handing_back_costs_a_job_neither_its_place_nor_a_life(store, submit):
    first, _ = submit(), submit()
    for _ in range(5):
        assert store.queue.claim(worker()).job.id == first.id
        store.queue.hand_back("another")
        assert store.jobs.get("default", first.id).status == "running"
        store.queue.hand_back("w")
    assert store.queue.claim(worker()).interrupt(CRASH)
    assert store.jobs.get("default", first.id).status == "queued"


def test_a_canceled_job_stays_canceled(store, submit):
    running, queued = submit(), submit()
    lease = store.queue.claim(worker())
    for job in (running, queued):
        store.jobs.cancel("default", job.id)
    assert not lease.succeed({}, "{}")
    assert store.queue.claim(worker()) is None
    assert store.jobs.get("default", running.id).status == "canceled"


def test_lost_messages_are_replaced_and_never_pile_up(store, submit):
    submit(), submit()
    store.queue.wake()
    store.redis.delete(queue_name("cpu"))
    store.queue.wake()
    store.queue.wake()
    assert store.redis.llen(queue_name("cpu")) == 2


def test_a_worker_can_take_more_if_redis_dies_before_it_acknowledges():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        socket = Path(folder, "redis.sock")
        with running(redis_command(find_redis(), socket.parent, socket)) as redis:
            until(socket.exists)
            messages = celery_app(f"unix://{socket}").connection().SimpleQueue("wake")
            messages.channel.basic_qos(prefetch_count=1)
            messages.put("wake up")
            message = messages.get(timeout=30)
            redis.kill()
            redis.wait()
            assert not messages.channel.qos.can_consume()
            message.ack()
            assert messages.channel.qos.can_consume()
