import json

import pytest

from quantry.files.profiles import inspect_profile, read_profile
from tests.files.files import refused, upload
from tests.files.test_zips import peak_bytes


def profile(tensors=1):
    ranges = {f"t{index}": {"min": -1, "max": 2} for index in range(tensors)}
    return json.dumps({"version": 1, "fingerprint": "", "samples": [], "tensors": ranges})


LARGE = profile(50_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_profile_reads_the_same_however_it_was_saved(tmp_path, encoding):
    assert read_profile(upload(tmp_path, profile().encode(encoding))).tensors["t0"].max == 2
    inspect_profile(upload(tmp_path, f"{LARGE}\r\n".encode(encoding)))


def test_a_large_profile_is_not_parsed_at_upload(tmp_path):
    path = upload(tmp_path, LARGE.encode())
    assert peak_bytes(lambda: inspect_profile(path)) < len(LARGE)


REFUSALS = {
    "cut": (LARGE[:-5], "cut short"),
    "dataset": (f"[{LARGE}]", "starts with"),
    "empty": ("", "is empty"),
    "fenced": (f"```json\n{profile()}\n```", "starts with '```json"),
    "repeat": (profile().replace('"max"', '"min": 0, "max"'), "'min' appears twice"),
    "text": (profile().replace("2", '"high"'), "tensors.t0.max"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_is_no_profile_is_refused_at_upload(tmp_path, case):
    text, words = REFUSALS[case]
    with refused("invalid_profile", words):
        inspect_profile(upload(tmp_path, text.encode()))


@pytest.mark.parametrize(
    ("text", "cause"), [('{"version": 2,}', "no comma"), ("// edited\n{}", "no comments")]
)
def test_a_slip_in_an_edited_profile_is_named(tmp_path, text, cause):
    with refused("invalid_profile", cause):
        inspect_profile(upload(tmp_path, text.encode()))
