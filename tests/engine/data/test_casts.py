import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.data.casts import cast
from quantry.engine.data.signature import Input
from quantry.errors import InputError
from tests.engine.data.signatures import assert_same
from tests.files.files import refused


@pytest.mark.parametrize(
    ("stored", "kind", "fed"),
    [
        (np.float64([0.1, np.nan, -np.inf]), "float", np.float32),
        (np.float32([0.1, 60000]), "float16", np.float16),
        (np.int32([-5, 2**31 - 1]), "int64", np.int64),
        (np.int64([-5, 2**31 - 1]), "int32", np.int32),
        (np.float64([0, 7]), "int64", np.int64),
        (np.int64([0, 1]), "bool", np.bool_),
        (np.int64([0, 1]), "float", np.float32),
        (np.bool_([0, 1]), "int64", np.int64),
    ],
)
def test_a_cast_that_loses_nothing_is_made_and_noted(load, stored, kind, fed):
    sample = load({"x": (kind, ["n", "t"])}, {"x": stored[None]})[0]
    assert_same(sample.feed["x"], stored[None].astype(fed))
    assert f"'x' was cast from {stored.dtype} to {np.dtype(fed)}" in load.warnings["input_cast"]


@pytest.mark.parametrize(
    ("stored", "kind", "words"),
    [
        (np.int64([1, 2**31]), "int32", "2147483648"),
        (np.float64([1, 1e300]), "float", "1e+300"),
        (np.float32([1, 70000]), "float16", "70000"),
        (np.float32([1, 1.5]), "int64", "1.5"),
        (np.float32([1, np.nan]), "int64", "nan"),
        (np.int64([1, 2]), "bool", "value 2"),
        (np.int64([1, 2**24 + 1]), "float", "16777217"),
        (np.array(["1", "2"]), "float", "text"),
        (np.int64([1, 2]), "string", "text"),
        (np.complex64([1, 2]), "float", "complex64"),
    ],
)
def test_a_cast_that_loses_a_value_is_refused(load, stored, kind, words):
    with refused("type_mismatch", "'x'", words):
        load({"x": (kind, ["n"])}, {"x": stored})


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_raw_pixels_are_refused_for_a_float_input(load, dtype):
    with refused("type_mismatch", dtype, "float32", "normalise"):
        load({"x": ["n", 3, 4, 4]}, {"x": np.full((2, 3, 4, 4), 200, dtype)})


@pytest.mark.parametrize("stored", [np.array(["a", "größe"]), np.array([b"a", "größe".encode()])])
def test_text_is_fed_as_python_strings(load, stored):
    assert_same(
        load({"x": ("string", ["n"])}, {"x": stored})[1].feed["x"], np.array(["größe"], "O")
    )
    assert load.warnings == {}


INTEGERS = st.sampled_from([np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)])


@given(INTEGERS, INTEGERS, st.data())
def test_an_integer_is_cast_exactly_when_it_fits(source, target, data):
    value = data.draw(st.integers(np.iinfo(source).min, np.iinfo(source).max))
    arguments = np.array(value, source), Input("x", target, ()), "The data", True
    if np.iinfo(target).min <= value <= np.iinfo(target).max:
        assert_same(cast(*arguments), np.array(value, target))
    else:
        with pytest.raises(InputError):
            cast(*arguments)
