"""A worker that is told to stop just as a message reaches it."""

import time

import psutil
import pytest
from redis import Redis

from quantry.store.queue import WAKE_TASK, celery_app, queue_name
from tests.harness import QUANTRY, running, until
from tests.workers.test_devices import workers


@pytest.mark.slow
def test_a_message_that_the_pool_has_yet_to_accept_does_not_hold_the_worker(service):
    url, queue = service.stores()["QUANTRY_REDIS_URL"], queue_name("openvino")
    with running([*QUANTRY, "worker", "--device", "openvino"], service.stores()) as worker:
        until(lambda: len(workers(service)) == 2)
        (pool,) = psutil.Process(worker.pid).children()
        # Celery shows none of these steps. A pause that is too short can only miss the fault.
        time.sleep(2)
        pool.suspend()
        try:
            with celery_app(url) as app, Redis.from_url(url) as redis:
                app.send_task(WAKE_TASK, queue=queue)
                until(lambda: not redis.llen(queue))
            time.sleep(1)
            worker.terminate()
            time.sleep(3)
        finally:
            pool.resume()
        assert worker.wait(28) == 0  # the pool's own wait is 30 s
