import time
from datetime import timedelta

import pytest

from quantry.schemas.job import Delivery, JobError
from quantry.store.blobs import StorageError
from quantry.store.job_records import artifact_key
from quantry.store.records import PROJECTS, TALLIES, NotFound, key
from quantry.store.retention import expire
from tests.store.conftest import finish, stored_files, worker


def expire_all(store):
    time.sleep(0.005)
    count = expire(store.redis, timedelta(milliseconds=2))
    store.trash.empty("default")
    return count


def out_of_order(*_):
    raise StorageError(OSError("out of order"))


def test_what_is_old_leaves_nothing_in_either_store(store, store_settings, submit, small):
    submit(tags={"branch": "main"}, name="n")
    finish(store, small.data)
    store.jobs.cancel("default", submit(reuse=False).id)
    assert expire(store.redis, timedelta(days=1)) == 0
    assert expire_all(store) == 3
    assert stored_files(store_settings) == []
    assert set(store.redis.keys()) == {PROJECTS, TALLIES, key("default", "sequence")}


def test_an_unfinished_job_keeps_its_inputs(store, store_settings, submit):
    running, queued = submit(), submit()
    store.queue.claim(worker())
    before = stored_files(store_settings)
    assert expire_all(store) == 0
    assert stored_files(store_settings) == before != []
    assert store.uploads.get("default", "model", running.model).id == queued.model


def test_a_job_stays_while_its_webhook_is_owed(store, submit):
    job = store.jobs.cancel("default", submit(webhook="http://127.0.0.1/").id)
    expire_all(store)
    assert store.jobs.get("default", job.id).delivery.status == "pending"
    store.outbox.note("default", job.id, Delivery(status="delivered", attempts=1), None)
    expire_all(store)
    with pytest.raises(NotFound):
        store.jobs.get("default", job.id)


def test_a_deletion_during_an_outage_frees_its_files_afterwards(
    store, store_settings, submit, small, monkeypatch
):
    submit()
    job = finish(store, small.data)
    with monkeypatch.context() as outage:
        for method in ("delete", "delete_under"):
            outage.setattr(store.blobs, method, out_of_order)
        store.jobs.delete("default", job.id)
        store.uploads.delete("default", "model", job.model)
    assert len(stored_files(store_settings)) == 2
    store.trash.empty("default")
    assert stored_files(store_settings) == []


def test_a_blob_that_is_uploaded_again_is_not_thrown_out(store, store_settings, small, monkeypatch):
    first = store.uploads.add("default", "model", "m", small.model)
    with monkeypatch.context() as outage:
        outage.setattr(store.blobs, "delete", out_of_order)
        store.uploads.delete("default", "model", first.id)
    store.uploads.add("default", "model", "again", small.model)
    store.trash.empty("default")
    assert stored_files(store_settings) == [f"default/blobs/{first.sha256}"]


def test_the_files_of_a_lost_attempt_go(store, store_settings, submit, small):
    submit()
    lost = store.queue.claim(worker())
    store.blobs.put(artifact_key("default", lost.job, "model.onnx"), small.data)
    lost.interrupt(JobError(code="engine_crashed", message="It crashed."))
    job = finish(store, small.data)
    store.trash.empty("default")
    made = [name for name in stored_files(store_settings) if "/jobs/" in name]
    assert made == [f"default/jobs/{job.id}/2/model.onnx"]
