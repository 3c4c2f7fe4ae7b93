import pytest

from quantry.schemas.job import ConformanceRequest
from quantry.store.queue import queue_name
from tests.store.conftest import worker

PLAIN = ["cpu", "reference", "bitserial"]


@pytest.fixture
def announce(store):
    def announce(*devices):
        store.workers.announce(worker("+".join(devices), devices))

    return announce


@pytest.mark.parametrize(
    ("asked", "offered", "taken"),
    [
        (["reference"], PLAIN, True),
        (["cpu"], ["openvino"], False),
        (["openvino"], PLAIN, False),
        (["cpu", "openvino", "reference"], ["openvino"], True),
        (["cpu", "openvino"], PLAIN, False),
        (["tensorrt", "cuda"], ["cuda"], False),
        (["tensorrt", "cuda"], [*PLAIN, "cuda", "tensorrt"], True),
    ],
)
def test_a_job_waits_exactly_when_no_worker_would_take_it(
    store, submit, announce, asked, offered, taken
):
    announce(*offered)
    job = submit(devices=asked)
    assert job.devices == asked
    assert (job.waiting_for is None) == taken
    assert (store.queue.claim(worker(devices=offered)) is not None) == taken


def test_what_a_job_waits_for_follows_the_live_workers(store, submit, announce):
    job = submit(devices=["tensorrt", "cpu", "cuda"])
    assert "`quantry worker --device cuda --device tensorrt`" in job.waiting_for
    announce("cuda")
    (listed,) = store.jobs.page("default", None, 1).items
    assert "`quantry worker --device tensorrt`" in listed.waiting_for
    announce("tensorrt")  # two workers share the job
    assert store.jobs.get("default", job.id).waiting_for is None
    store.workers.withdraw("cuda"), store.workers.withdraw("tensorrt")
    assert store.jobs.get("default", job.id).waiting_for == job.waiting_for
    assert store.jobs.cancel("default", job.id).waiting_for is None


def test_by_default_the_targets_device_is_used_if_a_worker_has_it(submit, announce):
    recipe = {"target": "cuda"}
    announce(*PLAIN)
    early = submit(key="k", recipe=recipe)
    announce("cuda")
    assert (early.devices, submit(recipe=recipe).devices) == (["cpu"], ["cuda"])
    assert submit(key="k", recipe=recipe) == early
    assert submit(recipe={"target": "qnn"}).devices == ["cpu"]


def test_conformance_goes_to_the_worker_with_most_to_test(store, announce):
    assert store.jobs.submit("default", ConformanceRequest()).devices == PLAIN
    announce(*PLAIN), announce("openvino")
    assert store.jobs.submit("default", ConformanceRequest()).devices == [*PLAIN, "openvino"]


def test_a_worker_takes_the_oldest_job_of_all_its_queues(store, submit):
    _, *jobs = (submit(devices=[name]) for name in ("cuda", "openvino", "cpu", "openvino"))
    store.queue.wake()
    assert [store.redis.llen(queue_name(name)) for name in ("cpu", "openvino")] == [1, 2]
    for job in jobs:
        assert store.queue.claim(worker(devices=["cpu", "openvino"])).job.id == job.id
    assert store.queue.claim(worker(devices=["cpu", "openvino"])) is None
