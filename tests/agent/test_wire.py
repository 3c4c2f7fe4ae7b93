import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from quantry.agent.answering import Answerer
from quantry.agent.wire import pack, unpack

TYPES = st.sampled_from(["bool", "int8", "uint16", "int64", "float16", "float32", ">f8"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0)), max_size=3))
def test_arrays_come_back_as_they_were(given):
    for before, after in zip(given, unpack(pack([one.T for one in given])), strict=True):
        assert after.dtype.name == before.dtype.name
        np.testing.assert_array_equal(after, before.T)


def test_texts_and_maps_come_back_too():
    found = unpack(pack([np.array([["é", ""]], object), [{3: 0.5, "pairs": None}]]))
    assert (found[0].tolist(), found[1]) == ([["é", ""]], [{3: 0.5, "pairs": None}])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.data())
def test_damaged_bytes_raise_only_value_errors(data):
    message = bytearray(pack({"a": [np.ones((2, 3), np.float32)], "b": np.array(["x"], object)}))
    message[data.draw(st.integers(0, len(message) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert unpack(bytes(message[: data.draw(st.integers(0, len(message)))])) is not None
    except ValueError as error:
        assert str(error)


@pytest.mark.parametrize(("name", "content"), [("../model", b"right"), ("model", b"wrong")])
def test_a_file_outside_its_folder_or_with_other_content_is_never_opened(name, content):
    files = {name: hashlib.sha256(b"right").hexdigest()}
    call = pack({"session": "a", "keep": [], "model": name, "files": files, "threads": 1})
    with pytest.raises((ValueError, OSError), match="the file"):
        Answerer(lambda *_: pytest.fail("opened"), {}).answer("job", call, lambda _: [content])
