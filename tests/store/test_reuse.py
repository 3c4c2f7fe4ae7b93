import json
import shutil

import pytest

from quantry.schemas.job import ProfileRequest, QuantizeRequest
from quantry.store.job_records import artifact_key, job_key
from tests.store.conftest import finish, stored_files, worker


@pytest.fixture
def done(store, submit, small):
    store.workers.announce(worker())
    submit()
    return finish(store, small.data)


def test_an_identical_job_is_answered_at_once(store, submit, done):
    again = submit(name="other", tags=["x"], recipe={"scheme": "auto"})
    assert (again.status, again.reused_from, again.attempt) == ("succeeded", done.id, 0)
    assert (again.name, again.verdict, again.artifacts) == ("other", "passed", done.artifacts)
    assert artifact_key("default", again) == artifact_key("default", done)
    assert json.loads(store.jobs.report("default", again.id)) == {"by": done.id}
    assert done.reused_from is None and store.queue.claim(worker()) is None


def test_contents_count_and_names_do_not(store, small, done):
    for file, status in ((small.model, "succeeded"), (small.endless, "queued")):
        model = store.uploads.add("default", "model", "renamed", file)
        assert store.jobs.submit("default", QuantizeRequest(model=model.id)).status == status


@pytest.mark.parametrize(
    "change",
    [{"reuse": False}, {"recipe": {"goal": "size"}}, {"devices": ["reference"]}, {"project": "b"}],
)
def test_another_request_is_run(store, submit, done, change):
    job = submit(**change)
    assert job.status == "queued" and store.queue.claim(worker()).job.id == job.id


@pytest.mark.parametrize("change", [{"processor": "Epyc"}, {"engine": "2"}])
def test_another_engine_or_kind_of_hardware_runs_it_again(store, submit, done, change):
    store.workers.announce(worker(**change))
    job = submit()
    assert job.status == "queued" and store.queue.claim(worker(**change)).job.id == job.id


def test_a_job_that_waited_behind_its_twin_is_not_run(store, submit, small):
    first, twin, other = submit(), submit(), submit(recipe={"goal": "size"})
    finish(store, small.data)
    assert store.queue.claim(worker("another of the kind")).job.id == other.id
    assert store.jobs.get("default", twin.id).reused_from == first.id


def test_the_latest_result_answers(store, submit, small, done):
    submit(reuse=False)
    fresh = finish(store, small.data)
    assert submit().reused_from == fresh.id


def test_shared_results_last_until_their_last_job_goes(store, store_settings, submit, done):
    second = submit()
    store.jobs.delete("default", done.id)
    third = submit()
    store.jobs.delete("default", second.id)
    assert third.reused_from == done.id and store.jobs.report("default", third.id)
    assert artifact_key("default", third, "model.onnx") in stored_files(store_settings)
    store.jobs.delete("default", third.id)
    assert not [name for name in stored_files(store_settings) if "/jobs/" in name]
    assert store.redis.keys("*job_*") == store.redis.keys("*result*") == []
    assert submit().status == "queued"


def test_a_profile_that_was_deleted_is_made_again(store, small):
    store.workers.announce(worker())
    model = store.uploads.add("default", "model", "m", small.model)
    dataset = store.uploads.add("default", "dataset", "d", small.data)
    request = ProfileRequest(model=model.id, dataset=dataset.id)
    store.jobs.submit("default", request)
    profile = store.uploads.add("default", "profile", "p", small.misfit)
    store.queue.claim(worker()).succeed({"profile": profile.id}, "{}")
    assert store.jobs.submit("default", request).profile == profile.id
    store.uploads.delete("default", "profile", profile.id)
    assert store.jobs.submit("default", request).status == "queued"


@pytest.mark.parametrize("loss", ["deleted", "cut short", "folder", "report"])
def test_a_result_that_is_partly_lost_is_made_again(store, submit, small, done, loss):
    file = store.blobs.folder / artifact_key("default", done, "model.onnx")
    {
        "deleted": file.unlink,
        "cut short": lambda: file.write_bytes(b"start"),
        "folder": lambda: shutil.rmtree(file.parents[2]),
        "report": lambda: store.redis.delete(job_key("default", done.id, "report")),
    }[loss]()
    again = submit()
    assert again.status == "queued"
    fresh = finish(store, small.data)
    assert (fresh.id, fresh.reused_from, submit().reused_from) == (again.id, None, again.id)


def test_a_profile_whose_file_is_lost_is_made_again(store, small):
    store.workers.announce(worker())
    ids = {
        kind: store.uploads.add("default", kind, "n", small.data).id
        for kind in ("model", "dataset")
    }
    store.jobs.submit("default", ProfileRequest(**ids))
    profile = store.uploads.add("default", "profile", "p", small.misfit)
    store.queue.claim(worker()).succeed({"profile": profile.id}, "{}")
    store.blobs.delete(f"default/blobs/{profile.sha256}")
    assert store.jobs.submit("default", ProfileRequest(**ids)).status == "queued"
