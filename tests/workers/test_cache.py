import hashlib
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from quantry_workers.cache import BlobCache


def add(cache, folder, content):
    (folder / "given").write_bytes(content)
    sha256 = hashlib.sha256(content).hexdigest()
    cache.keep(sha256, folder / "given")
    return sha256


def held(folder):
    return {file.name for file in folder.iterdir() if file.stat().st_size}


def test_the_least_recently_used_goes_first(tmp_path):
    cache = BlobCache(tmp_path / "cache", 250)
    first, second = (add(cache, tmp_path, letter * 100) for letter in (b"a", b"b"))
    for moment, name in enumerate((first, second)):
        os.utime(tmp_path / "cache" / name, (moment, moment))
    assert cache.copy_to(first, tmp_path / "used")
    third = add(cache, tmp_path, b"c" * 100)
    assert held(tmp_path / "cache") == {first, third}
    add(cache, tmp_path, b"d" * 251)
    assert held(tmp_path / "cache") == {first, third}


def test_a_jobs_copy_is_its_own_and_a_damaged_entry_is_dropped(tmp_path):
    cache = BlobCache(tmp_path / "cache", 100)
    sha256 = add(cache, tmp_path, b"weights")
    assert cache.copy_to(sha256, tmp_path / "first")
    for altered in ("given", "first"):
        (tmp_path / altered).write_bytes(b"altered")
    assert cache.copy_to(sha256, tmp_path / "second")
    (tmp_path / "cache" / sha256).write_bytes(b"damaged")
    assert not cache.copy_to(sha256, tmp_path / "third")
    assert not held(tmp_path / "cache")
    assert (tmp_path / "second").read_bytes() == b"weights"


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, caplog):
    (tmp_path / "cache").touch()
    cache = BlobCache(tmp_path / "cache", 100)
    assert not cache.copy_to(add(cache, tmp_path, b"weights"), tmp_path / "copy")
    assert "Cannot add" in caplog.text


def test_adding_an_entry_again_pushes_no_other_out(tmp_path):
    cache = BlobCache(tmp_path / "cache", 10)
    hashes = {add(cache, tmp_path, content) for content in (b"first", b"other", b"other")}
    assert held(tmp_path / "cache") == hashes


def churn(folder):
    folder.mkdir()
    cache = BlobCache(folder.parent / "cache", 30_000)
    for turn in range(200):
        content = bytes([turn % 5]) * 10_000
        if cache.copy_to(add(cache, folder, content), folder / "copy"):
            assert (folder / "copy").read_bytes() == content


def test_processes_share_a_cache_within_its_limit(tmp_path):
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        list(pool.map(churn, [tmp_path / name for name in "abc"]))
    entries = {name: (tmp_path / "cache" / name).read_bytes() for name in held(tmp_path / "cache")}
    assert len(entries) == 3
    assert all(hashlib.sha256(content).hexdigest() == name for name, content in entries.items())


def test_an_entry_goes_with_the_last_upload_of_its_bytes_in_any_project(store, tmp_path):
    cache, made = BlobCache(tmp_path / "cache", 100), {}
    for project, content in (("a", b"shared"), ("b", b"shared"), ("a", b"kept")):
        add(cache, tmp_path, content)
        made[project, content] = store.uploads.add(project, "dataset", "d", tmp_path / "given")
    (tmp_path / "cache" / "incoming").write_bytes(b"left by a killed worker")
    shared, kept = made["a", b"shared"].sha256, made["a", b"kept"].sha256
    for project, left in (("a", {shared, kept}), ("b", {kept})):
        store.uploads.delete(project, "dataset", made[project, b"shared"].id)
        cache.purge(store.uploads.unrecorded)
        assert held(tmp_path / "cache") == left
