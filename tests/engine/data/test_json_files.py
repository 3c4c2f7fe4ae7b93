import json
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantry.engine.data.formats import json_samples
from tests.engine.data.signatures import Opener, assert_same
from tests.files.files import refused

MODEL = {"x": ["n", 2]}
LINES = '{"x": [1, 2.5]}\n{"x": [3, 4]}\n'
ARRAY = '[\n {"x": [1, 2.5]},\n {"x": [3, 4]}\n]'

SAVED = {
    "byte-order-mark": ARRAY.encode("utf-8-sig"),
    "powershell": LINES.encode("utf-16"),
    "crlf": LINES.replace("\n", "\r\n").encode(),
    "blank-lines": ("\n" + LINES.replace("\n", "\n \n")).encode(),
    "joined-files": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(True)),
    "trailing-comma": ARRAY.replace("}\n", "},\n").encode(),
    "spread-over-lines": LINES.replace(",", ",\n").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_json_as_people_save_it_gives_the_same_values(load, form):
    values = np.concatenate([sample.feed["x"] for sample in load(MODEL, SAVED[form])])
    assert_same(values, np.float32([[1, 2.5], [3, 4]]))
    assert load.warnings == {}


@pytest.mark.parametrize(
    ("second", "code", "words"),
    [
        ("{'x': [1, 2]}", "invalid_json", "double quotes"),
        ('{"x": [1, 2], "x": [3, 4]}', "invalid_json", "twice"),
        ('{"x": [1 2]}', "invalid_json", "'2]}'"),
        ("[1, 2]", "invalid_json", "must be an object"),
        ('{"x":' + " " * 70_000 + "[" * 5000 + "}", "too_large", "32 deep"),
        ('{"x": [1, null]}', "type_mismatch", "null"),
        ('{"x": [1, "2"]}', "type_mismatch", "quotes"),
        ('{"x": [[1, 2], [3]]}', "shape_mismatch", "different lengths"),
        ('{"x": [1, 2, 3]}', "shape_mismatch", "[3]"),
        ('{"y": [1, 2]}', "missing_inputs", "'y'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_refused_with_its_line(load, second, code, words):
    with refused(code, "ine 2", words):
        load(MODEL, f'{{"x": [1, 2]}}\n{second}\n'.encode())


def test_an_array_cut_after_a_sample_is_refused(load):
    with refused("invalid_json", "`]`"):
        load(MODEL, ARRAY[:-1].encode())


def test_an_extra_key_may_hold_anything(load):
    assert len(load(MODEL, b'[{"x": [1, 2], "source": {"page": null}}]')) == 1
    assert "'source'" in load.warnings["extra_keys"]


def test_values_take_the_inputs_types(load):
    model = {
        "ids": ("int32", [1]),
        "on": ("bool", []),
        "text": ("string", [1]),
        "past": [1, "t", 4],
    }
    feed = load(model, b'[{"ids": [7.0], "on": true, "text": ["a"], "past": [[]]}]')[0].feed
    assert_same(feed["ids"], np.int32([7]))
    assert_same(feed["on"], np.array(True))
    assert_same(feed["text"], np.array(["a"], object))
    assert_same(feed["past"], np.zeros((1, 0, 4), np.float32))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.floats(width=32), st.floats(width=32)), min_size=1, max_size=4),
    st.text(max_size=50),
    st.integers(1, 40),
)
def test_where_a_chunk_ends_makes_no_difference(tmp_path_factory, rows, note, chunk):
    content = json.dumps([{"note": note, "x": row} for row in rows], indent=1).encode()
    with mock.patch.object(json_samples, "_CHUNK_CHARACTERS", chunk):
        samples = Opener(tmp_path_factory.getbasetemp())(MODEL, content)
    assert_same(np.concatenate([sample.feed["x"] for sample in samples]), np.float32(rows))


def test_one_long_string_does_not_multiply_by_the_numbers_beside_it(load):
    sample = {"x": ["a" * 100_000, *[0] * 100_000]}
    with refused("too_large", "text"):
        load(MODEL, json.dumps(sample).encode())


@pytest.mark.parametrize(
    ("text", "code", "cause"),
    [
        ('{"x": [1, 2, 3],\n}', "invalid_json", "no comma after the last item"),
        ('{"x": [1, 2, 3,]}', "invalid_json", "no comma after the last item"),
        ('// exported\n{"x": [1, 2, 3]}', "not_a_dataset", "no comments"),
        ('{"x": [1, 2, 3]}\n# more\n{"x": [1, 2, 3]}', "invalid_json", "no comments"),
        ('```json\n[{"x": [1, 2, 3]}]\n```', "not_a_dataset", "code fence"),
        ("{'x': [1, 2, 3]}", "invalid_json", "double quotes"),
        ('{"x": [1, "n/a", 3]}', "type_mismatch", "'n/a' is not a number"),
    ],
)
def test_a_slip_of_the_hand_is_named(load, text, code, cause):
    with refused(code, cause):
        load({"x": ["n", 3]}, text.encode())
