"""Arrays that leave memory come back as they were."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.compute.checkpoints import Checkpoints
from quantry.engine.compute.halves import widened
from quantry.engine.compute.spill import is_mapped, spilled
from quantry.schemas.task import EARLIER_CHECKPOINTS

TYPES = [np.float32, np.float16, np.int8, np.int64, ml_dtypes.bfloat16]


def numbers(rows, dtype=np.float32, seed=0):
    return (50 * np.random.default_rng(seed).normal(size=(rows, 600))).clip(-99, 99).astype(dtype)


@given(st.lists(st.tuples(st.integers(60, 700), st.sampled_from(TYPES), st.booleans()), max_size=4))
def test_spilled_arrays_keep_their_values_while_others_come_and_go(kinds):
    kept = []
    for seed, (rows, dtype, turned) in enumerate(kinds):
        array = numbers(rows, dtype, seed).T if turned else numbers(rows, dtype, seed)
        spilled(numbers(rows, dtype, 99))  # its place is free again at once
        kept.append((array, spilled(array)[1:]))
    for array, copy in kept:
        assert is_mapped(copy) and not copy.flags.writeable
        assert copy.dtype == array.dtype and np.array_equal(copy, array[1:])


def test_every_float16_is_widened_exactly():
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    for array in (every, every.T):
        np.testing.assert_array_equal(widened(array), array.astype(np.float32))


def test_a_checkpoint_serves_only_the_same_facts(tmp_path):
    value = {"codes": numbers(80, np.int8), "scale": np.float32(0.5)}
    Checkpoints(tmp_path).given("model", 4).save("layer", value)
    found = Checkpoints(tmp_path).given("model", 4).load("layer")
    assert np.array_equal(found["codes"], value["codes"]) and found["scale"] == 0.5
    assert Checkpoints(tmp_path).given("model", 8).load("layer") is None


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-1] + b"?"])
def test_a_damaged_checkpoint_is_made_again(tmp_path, damage):
    Checkpoints(tmp_path).save("layer", numbers(4))
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert Checkpoints(tmp_path).remembered("layer", lambda: "afresh") == "afresh"


def test_a_checkpoint_cannot_name_code_to_run(tmp_path):
    with pytest.raises(KeyError):
        Checkpoints(tmp_path).save("layer", print)
    assert Checkpoints(tmp_path).load("layer") is None


def test_an_earlier_jobs_checkpoint_becomes_this_jobs_when_it_is_used(tmp_path):
    (earlier := tmp_path / EARLIER_CHECKPOINTS).mkdir()
    for name in ("used", "unused"):
        Checkpoints(earlier).save(name, name)
    assert Checkpoints(tmp_path).load("used") == "used"
    assert len(list(earlier.iterdir())) == 1
