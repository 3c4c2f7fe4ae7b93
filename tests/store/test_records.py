import os
from pathlib import Path

import pytest

from quantry.errors import InputError
from quantry.schemas.job import QuantizeRequest
from quantry.store.blobs import Blobs
from quantry.store.records import PROJECTS, TALLIES, NotFound
from tests.store.conftest import worker


def test_every_key_and_blob_names_its_project(store, store_settings, submit):
    submit("acme")
    store.queue.claim(worker()).succeed({}, "{}")
    assert {key for key in store.redis.keys() if ":acme:" not in key} == {PROJECTS, TALLIES}  # noqa: SIM118
    assert [path.name for path in Path(store_settings.storage_url).iterdir()] == ["acme"]


def test_a_project_cannot_reach_anothers_records(store, submit):
    job = submit("acme")
    with pytest.raises(NotFound):
        store.jobs.get("other", job.id)
    with pytest.raises(NotFound):
        store.uploads.get("other", "model", job.model)
    with pytest.raises(InputError, match="there is no model"):
        store.jobs.submit("other", QuantizeRequest(model=job.model))


def test_only_abandoned_staging_files_are_swept(store, store_settings, submit):
    submit()
    folder = Path(store_settings.storage_url, "default", "blobs")
    (blob,) = folder.iterdir()
    old, fresh = folder / "aa#1", folder / "bb#1"
    old.touch(), fresh.touch()
    for file in (old, blob):
        os.utime(file, (0, 0))
    store.blobs.sweep()
    assert set(folder.iterdir()) == {blob, fresh}


def test_a_storage_folder_may_have_any_name(tmp_path, small):
    folder = tmp_path / "größe 50%41 #1?"
    Blobs(str(folder)).put("p/blobs/a", small.model)
    assert list(tmp_path.iterdir()) == [folder] and (folder / "p" / "blobs" / "a").is_file()
