"""Parts of downloads and of uploads, call by call."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry_service.downloads import part_of
from tests.service.conftest import problem
from tests.store.conftest import stored_files


@pytest.fixture
def content(small):
    return small.data.read_bytes()


@pytest.fixture
def sha256(content):
    return hashlib.sha256(content).hexdigest()


@given(st.integers(1, 20), st.integers(0, 30), st.integers(0, 30))
def test_a_range_selects_what_a_slice_does(size, first, more):
    whole = range(size)
    assert part_of(size, f"bytes={first}-{first + more}") == whole[first : first + more + 1]
    assert part_of(size, f"bytes={first}-") == whole[first:]
    assert part_of(size, f"bytes=-{more}") == whole[::-1][:more][::-1]


def test_a_download_gives_the_range_that_is_asked_for(api, content, sha256):
    route, size = api.post("/v1/datasets", content=content).headers["location"], len(content)

    def get(**headers):
        return api.get(
            f"{route}/content", headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    part = get(range="bytes=100-", if_range=f'"{sha256}"')
    assert (part.status_code, part.content) == (206, content[100:])
    assert part.headers["content-range"] == f"bytes 100-{size - 1}/{size}"
    ignored = [get(range=text) for text in ("bytes=5-1", "bytes=0-1,4-5", "bytes=-", "lines=1-")]
    for whole in (*ignored, get(range="bytes=100-", if_range='"other"')):
        assert (whole.status_code, whole.content) == (200, content)
    beyond = get(range=f"bytes={size}-")
    assert (
        problem(beyond, 416, "bad_range") and beyond.headers["content-range"] == f"bytes */{size}"
    )


def test_parts_may_repeat_and_overlap_and_go_to_any_api(make_api, content, sha256, store_settings):
    first, second, route = make_api(), make_api(), f"/v1/transfers/{sha256}"
    for start, end, received in ((0, 100, 100), (0, 100, 100), (50, 300, 300), (10, 20, 300)):
        sent = first.post(route, params={"offset": start}, content=content[start:end])
        assert sent.json()["received"] == second.get(route).json()["received"] == received
    problem(first.post(f"{route}?offset=301", content=b"x"), 409, "wrong_offset")
    made = second.post(f"/v1/datasets?sha256={sha256}&offset=250", content=content[250:])
    assert first.get(made.headers["location"] + "/content").content == content
    assert stored_files(store_settings) == [f"default/blobs/{sha256}"]


def test_wrong_bytes_are_refused_and_dropped(api, content, sha256, store_settings):
    api.post(f"/v1/transfers/{sha256}", content=bytes(100))
    finish = f"/v1/datasets?sha256={sha256}&offset=100"
    problem(api.post(finish, content=content[100:]), 422, "checksum_mismatch")
    assert stored_files(store_settings) == []
    problem(api.post(finish, content=content[100:]), 409, "wrong_offset")
    problem(api.post("/v1/datasets?offset=1", content=content), 422, "invalid_request")


def test_parts_count_towards_the_limit_and_stay_in_their_project(make_api, store, sha256):
    api, route = make_api(max_upload_bytes=100), f"/v1/transfers/{sha256}"
    own, other = ({"Authorization": f"Bearer {store.keys.create(name)[1]}"} for name in "ab")
    api.post(route, content=bytes(60), headers=own)
    problem(api.post(f"{route}?offset=60", content=bytes(41), headers=own), 413, "too_large")
    assert [api.get(route, headers=key).json()["received"] for key in (own, other)] == [60, 0]
    assert api.delete(route, headers=own).status_code == 204
    assert api.get(route, headers=own).json()["received"] == 0


def test_abandoned_parts_expire(store, small, sha256, store_settings, monkeypatch):
    for lifetime_ms, offset, files in ((60_000, 0, 1), (0, 1, 0)):
        monkeypatch.setattr("quantry.store.trash._UPLOAD_MS", lifetime_ms)
        store.partial_uploads.add("default", sha256, offset, small.data)
        store.trash.empty("default")
        assert len(stored_files(store_settings)) == files
