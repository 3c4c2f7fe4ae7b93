"""A row is recognised in whichever batch it lies, and counts for the verdict at most once."""

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quantry.engine.context import Context
from quantry.engine.data.samples import REPEATED, Seen
from quantry.engine.data.split import NO_SAMPLES, split_samples
from quantry.schemas.recipe import SampleLimits
from tests.engine.data.signatures import Opener, assert_same, counting, taking

IDS = st.lists(st.integers(1, 40), min_size=4, max_size=48)


def rows_of(ids):
    return np.repeat(np.float32(ids)[:, None], 2, axis=1)


def stacked(load, ids):
    return load({"x": [4, 2]}, {"x": rows_of(ids)})


def in_fixed_batches(load, ids):
    return load({"x": [4, 2]}, {"x": rows_of(ids[: len(ids) // 4 * 4]).reshape(-1, 4, 2)})


def in_free_batches(load, ids):
    parts = np.array_split(rows_of(ids), len(ids) // 3)
    return load({"x": ["n", 2]}, {f"{i}/x": part for i, part in enumerate(parts)})


def split(folder, data, evaluation=NO_SAMPLES, runs=(), rows=None, searching=False):
    context = Context(folder)
    found = split_samples(data, evaluation, Seen(runs, rows), searching, SampleLimits(), context)
    return found, [warning.code for warning in context.warnings]


def shown(samples):
    return {int(value) for sample in samples for value in sample.feed["x"][:, 0]}


def counted(samples):
    return [
        int(row[0])
        for sample in samples
        for row, position in zip(sample.feed["x"], sample.rows, strict=True)
        if position != REPEATED
    ]


@pytest.mark.slow
@pytest.mark.parametrize("arrange", [stacked, in_fixed_batches, in_free_batches])
@settings(max_examples=50, deadline=None)
@given(IDS, st.none() | IDS, st.none() | IDS, st.booleans())
def test_no_row_that_was_seen_counts_and_none_counts_twice(
    tmp_path_factory, arrange, data, evaluation, profiled, searching
):
    load = Opener(tmp_path_factory.mktemp("rows"))
    given, unseen, profile = (
        arrange(load, ids) if ids else NO_SAMPLES for ids in (data, evaluation, profiled)
    )
    splits, _ = split(load.folder, given, unseen, profile.digests, profile.row_marks(), searching)
    judged = counted(splits.verdict)
    assert len(judged) == len(set(judged)) == splits.verdict.row_count
    assert not set(judged) & (shown(splits.calibration) | shown(splits.search) | shown(profile))


@pytest.mark.parametrize("arrange", [stacked, in_fixed_batches, in_free_batches])
def test_evaluation_data_that_is_the_data_shuffled_is_not_used(load, arrange):
    ids = np.arange(1, 97)
    shuffled = arrange(load, np.random.default_rng(0).permutation(ids))
    splits, codes = split(load.folder, arrange(load, ids), shuffled)
    assert codes == ["evaluation_repeats_calibration"]
    assert set(counted(splits.verdict)) == set(ids) - shown(splits.calibration) != set()


def test_repeated_rows_are_batched_once_so_that_some_are_left_for_the_verdict(load):
    ids = np.random.default_rng(0).integers(1, 51, 400)
    samples = load({"x": [4, 2]}, {"x": rows_of(ids), "labels": ids})
    assert "350 of 400" in load.warnings["repeated_samples"]
    assert sorted(counted(samples)) == list(range(1, 51))
    for sample in samples:
        assert_same(sample.labels, sample.feed["x"][:, 0].astype(np.int64))
        assert all(
            at == REPEATED or ids[at] == sample.labels[i] for i, at in enumerate(sample.rows)
        )
    assert samples[-1].rows[2:] == (REPEATED, REPEATED)
    assert split(load.folder, samples)[0].verdict.row_count >= 10


def test_rows_of_zeros_that_pad_the_last_batch_do_not_count(load):
    samples = stacked(load, [1, 0, 2, 3, 4, 5, 0, 0])
    assert [sample.rows for sample in samples] == [(0, 1, 2, 3), (4, 5, REPEATED, REPEATED)]


def test_positions_run_on_through_batches_of_different_sizes(load):
    samples = load({"x": ["n", 2]}, {"0/x": rows_of([1, 2, 3]), "1/x": rows_of([4])})
    assert [sample.rows for sample in samples] == [(0, 1, 2), (3,)]


def test_a_sentence_is_the_same_row_however_far_it_is_padded(load):
    tokens = ("int64", ["batch", "t"])

    def digests(ids):
        ids = np.int64(ids)
        data = {"0/input_ids": ids, "0/attention_mask": (ids > 0).astype(np.int64)}
        return load({"input_ids": tokens, "attention_mask": tokens}, data).row_marks()

    assert digests([[5, 6]]) == digests([[5, 6, 0]]) < digests([[7, 8, 9, 1], [5, 6, 0, 0]])
    assert digests([[5, 6]]) == digests([[0, 0, 5, 6]]) != digests([[5, 6, 7]])


def test_a_row_is_the_same_with_zeros_after_it_or_with_its_mask_filled_in(load):
    inputs = {"audio": ["batch", "t"], "attention_mask": ["batch", "t"]}
    rules = [{"name": "attention_mask", "fill": "ones"}]

    def marks(**data):
        return load(inputs, {k: np.float32(v) for k, v in data.items()}, rules).row_marks()

    assert marks(audio=[[1, 2]]) == marks(audio=[[1, 2, 0]]) != marks(audio=[[1, 0, 2]])
    assert marks(audio=[[1, 2]]) == marks(audio=[[1, 2, 9]], attention_mask=[[1, 1, 0]])


@pytest.mark.parametrize("taken", ["float", "double"])
@pytest.mark.parametrize("types", ["df", "fd", "de", "ed", "fe", "ef"])
def test_a_row_is_the_same_in_another_float_type(load, taken, types):
    x = np.random.default_rng(0).normal(size=(4, 20_000)).astype("d" if "d" in types else "f")
    data, other = (load({"x": (taken, ["n", 20_000])}, {"x": x.astype(t)}) for t in types)
    assert "4 of the 4" in split_warnings(load.folder, data, other)
    assert not split(load.folder, NO_SAMPLES, other, data.digests, data.row_marks())[0].verdict


def split_warnings(folder, data, evaluation):
    context = Context(folder)
    split_samples(data, evaluation, Seen(), False, SampleLimits(), context)
    return " ".join(warning.message for warning in context.warnings)


def test_rows_that_merely_round_alike_are_different_rows(load):
    x = np.float32(290) + np.random.default_rng(0).normal(0, 0.01, (64, 4)).astype("f")
    data, other = (load({"x": ["n", 4]}, {"x": part}) for part in (x[:32], x[32:]))
    splits, codes = split(load.folder, data, other)
    assert (splits.verdict.row_count, codes) == (32, [])


@pytest.mark.parametrize(
    ("inputs", "shapes", "output", "rows"),
    [
        ({"x": ["n", 2]}, [(5, 2)], ["n", 7], 5),
        ({"x": [None, 2]}, [(5, 2)], ["unk__3", 7], 5),
        ({"x": ["t", "batch", 2]}, [(3, 5, 2)], [1], 5),
        ({"h": [2, "n", 4], "x": ["batch", 3]}, [(2, 1, 4), (1, 3)], None, 1),
        ({"h": [2, 1, 4], "x": [1, 3]}, [(2, 1, 4), (1, 3)], [2, 1, 4], 1),
        ({"x": ["frames", 2]}, [(5, 2)], ["frames", 7], 1),
        ({"x": ["n", 2]}, [(5, 2)], [1, 7], 1),
        ({"x": [3, 4, 4]}, [(3, 4, 4)], [3, 4, 4], 1),
        ({"x": [6]}, [(6,)], [6], 1),
    ],
)
def test_only_a_batch_axis_holds_rows(load, inputs, shapes, output, rows):
    model = taking(inputs)
    model.graph.outputs.append(ir.Value(name="y", shape=output and ir.Shape(output)))
    data = {f"0/{name}": counting(*shape) + 1 for name, shape in zip(inputs, shapes, strict=True)}
    assert load(model, data)[0].rows == tuple(range(rows))


def test_a_profile_that_records_only_batches_protects_their_rows(load):
    ids = [*range(1, 31), 1, 2]
    data = stacked(load, ids)
    batches = in_fixed_batches(load, ids).digests
    splits, codes = split(load.folder, data, stacked(load, range(48, 0, -1)), runs=batches)
    assert sorted(counted(splits.verdict)) == list(range(31, 49))
    assert codes == ["evaluation_repeats_calibration"]


def test_such_a_profile_says_so_where_its_batches_are_not_at_hand(load):
    profile, other = stacked(load, range(1, 33)), stacked(load, range(32, 0, -1))
    assert split(load.folder, NO_SAMPLES, other, profile.digests)[1] == ["profile_rows_unknown"]
    splits, _ = split(load.folder, NO_SAMPLES, other, profile.digests, profile.row_marks())
    assert not splits.verdict


def test_the_marks_that_profiles_record_never_change(load):
    """They are the hashes that the row, and its rounded copy, have as runs of their own."""
    row = np.float32([[0.1, 0.2]])
    exact, rounded = (load({"x": ["n", 2]}, {"x": row.astype(t)}).digests[0] for t in "fe")
    batch = load({"x": ["n", 2]}, {"0/x": np.vstack([row, row])})
    assert batch.seen().rows == [exact, "~" + rounded]
