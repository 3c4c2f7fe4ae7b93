from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.engine.context import Context
from quantry.engine.data.samples import Samples, Seen
from quantry.engine.data.split import split_samples
from quantry.schemas.recipe import SampleLimits

IDS = st.lists(st.integers(0, 60), max_size=60)


def split(data, evaluation=(), profiled=(), searching=False, **limits):
    sets = [Samples(None, list(ids), [f"{i:05}" for i in ids]) for ids in (data, evaluation)]
    context, seen = Context(Path()), {f"{i:05}" for i in profiled}
    found = split_samples(*sets, Seen(seen), searching, SampleLimits(**limits), context)
    return [list(one.positions) for one in vars(found).values()], [w.code for w in context.warnings]


@given(IDS, IDS, IDS, st.booleans())
def test_no_sample_serves_twice_and_none_that_was_seen_judges(
    data, evaluation, profiled, searching
):
    (calibration, search, verdict), _ = split(data, evaluation, profiled, searching)
    assert len({*calibration, *search, *verdict}) == len(calibration + search + verdict)
    assert not set(profiled) & {*search, *verdict}
    assert bool(calibration) or not data or bool(profiled)


@given(st.integers(1, 3000), st.integers(0, 300))
def test_a_searchs_counts_give_a_named_scheme_the_same_samples(count, unseen):
    data, evaluation = range(count), range(5000, 5000 + unseen)
    (calibration, _, verdict), _ = split(data, evaluation, searching=True)
    limits = {"calibration": len(calibration) or None, "verdict": len(verdict) or None}
    again, _ = split(data, evaluation, **limits)
    assert (again[0], again[2]) == (calibration, verdict)


@pytest.mark.parametrize(
    ("count", "searching", "sizes"),
    [
        (256, True, [128, 64, 64]),
        (256, False, [128, 0, 128]),
        (128, False, [96, 0, 32]),
        (5000, True, [256, 256, 1024]),
        (3, True, [1, 1, 1]),
        (2, False, [1, 0, 1]),
    ],
)
def test_sizes(count, searching, sizes):
    assert list(map(len, split(range(count), searching=searching)[0])) == sizes


def test_very_few_samples_get_a_warning():
    assert split(range(5))[1] == ["few_samples"]
    assert split([1, 1, 1])[1] == ["no_unseen_samples"]
    assert split(range(64))[1] == []


def test_evaluation_data_that_repeats_calibration_data_gets_a_warning():
    (calibration, _, verdict), codes = split(range(40), range(30, 60))
    assert (calibration, verdict) == (list(range(40)), list(range(40, 60)))
    assert codes == ["evaluation_repeats_calibration"]
    (calibration, _, verdict), codes = split(range(40), range(40))
    assert (len(calibration), len(verdict), codes) == (30, 10, ["evaluation_repeats_calibration"])
