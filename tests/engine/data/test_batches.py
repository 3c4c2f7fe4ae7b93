import numpy as np
import onnx_ir as ir
import pytest

from tests.engine.data.signatures import assert_same, counting
from tests.files.files import refused


def per_sample(**stacks):
    return {f"{i}/{key}": row for key, stack in stacks.items() for i, row in enumerate(stack)}


@pytest.mark.parametrize(
    ("dims", "stored", "runs", "fed"),
    [
        (["n", 3], (8, 3), 8, (1, 3)),
        ([1, 3], (8, 3), 8, (1, 3)),
        ([-1, 3], (8, 3), 8, (1, 3)),
        ([4, 3], (8, 3), 2, (4, 3)),
        ([4, 3], (2, 4, 3), 2, (4, 3)),
        (["n", 3], (8, 1, 3), 8, (1, 3)),
        (["n", 3], (8, 2, 3), 8, (2, 3)),
        (["n", 3], (1, 8, 3), 8, (1, 3)),
        (["n", 3], (3,), 1, (1, 3)),
        (["n", 1, 5, 5], (8, 5, 5), 8, (1, 1, 5, 5)),
        (["n", 1], (8,), 8, (1, 1)),
        ([3], (8, 3), 8, (3,)),
        ([], (8,), 8, ()),
        (None, (8, 2, 3), 8, (1, 2, 3)),
        (["n", "t", 3], (8, 0, 3), 8, (1, 0, 3)),
        (["t", "batch", 3], (8, 5, 1, 3), 8, (5, 1, 3)),
    ],
)
def test_a_stacked_array_is_cut_into_runs(load, dims, stored, runs, fed):
    array = counting(*stored)
    samples = load({"x": dims}, {"x": array})
    assert_same(np.stack([sample.feed["x"] for sample in samples]), array.reshape(runs, *fed))
    assert list(load.warnings) == ([] if array.size else ["repeated_samples"])


@pytest.mark.parametrize(
    ("dims", "stored", "runs", "fed"),
    [
        (["n", 3], (2, 3), 8, (2, 3)),
        (["n", 3], (3,), 8, (1, 3)),
        (["n", 3], (1, 1, 3), 8, (1, 3)),
        ([3], (1, 3), 8, (3,)),
        ([], (), 8, ()),
        ([], (1,), 8, ()),
        ([1], (), 8, (1,)),
        ([4, 3], (3,), 2, (4, 3)),
        ([4, 3], (1, 3), 2, (4, 3)),
        ([1, 3], (2, 3), 16, (1, 3)),
        ([5, "n", 3], (5, 2, 3), 8, (5, 2, 3)),
        (["t", "batch", 3], (5, 3), 8, (5, 1, 3)),
        (None, (2, 3), 8, (2, 3)),
    ],
)
def test_separate_samples_are_fitted_to_runs(load, dims, stored, runs, fed):
    array = counting(8, *stored)
    samples = load({"x": dims}, per_sample(x=array))
    assert_same(np.stack([sample.feed["x"] for sample in samples]), array.reshape(runs, *fed))


@pytest.mark.parametrize("arrange", [dict, per_sample])
def test_a_fixed_batch_groups_every_input_and_reports_what_is_left(load, arrange):
    x, y, labels = counting(10, 3), counting(10, 2), np.arange(10)
    samples = load({"y": ["n", 2], "x": [4, 3]}, arrange(x=x, y=y, labels=labels))
    assert len(samples) == 2
    assert_same(samples[1].feed["y"], y[4:8])
    assert_same(samples[1].labels, labels[4:8])
    assert "last 2 of 10" in load.warnings["samples_left_over"]


@pytest.mark.parametrize("arrange", [dict, per_sample])
def test_less_than_one_batch_is_refused(load, arrange):
    with refused("no_samples", "batches of 4", "only 3"):
        load({"x": [4, 3]}, arrange(x=counting(3, 3)))


def test_ragged_samples_cannot_make_a_fixed_batch(load):
    with refused("shape_mismatch", "sample '1'"):
        load({"x": [2, "t"]}, {"0/x": counting(1, 3), "1/x": counting(1, 4)})


def test_one_scalar_serves_every_sample(load):
    samples = load({"x": ["n", 3], "gain": []}, {"x": counting(4, 3), "gain": np.float32(2)})
    assert_same(samples[3].feed["gain"], np.array(2, np.float32))


def test_arrays_of_different_lengths_are_refused(load):
    with refused("sample_count_mismatch", "'x' has 4", "'y' has 5"):
        load({"x": ["n", 3], "y": ["n", 3]}, {"x": counting(4, 3), "y": counting(5, 3)})


@pytest.mark.parametrize(
    ("dims", "stored", "words"),
    [
        (["n", 3, 8, 8], (4, 8, 8, 3), ["[4, 8, 8, 3]", "[n, 3, 8, 8]", "(array, -1, -3)"]),
        (["n", 8, 8, 3], (4, 3, 8, 8), ["[4, 3, 8, 8]", "[n, 8, 8, 3]", "(array, -3, -1)"]),
        (["n", 3], (4, 5), ["[4, 5]", "[n, 3]"]),
        (["n", "t", 1, "f"], (4, 1, 5), ["[1, 4, 1, 5] or [4, 1, 1, 5]"]),
        (["t", "batch", 3], (5, 4, 3), ["0/x"]),
    ],
)
def test_a_shape_that_does_not_fit_in_one_way_is_refused(load, dims, stored, words):
    with refused("shape_mismatch", "'x'", *words):
        load({"x": dims}, {"x": counting(*stored)})


def test_channels_last_is_noticed_where_only_the_convolution_fixes_the_channels(load):
    model = ir.from_onnx_text(
        """<ir_version: 8, opset_import: ["": 17]>
        net (float[n, c, h, w] x) => (float[n, 1, h, w] y) <float[1, 3, 1, 1] k = {1, 1, 1}> {
            y = Conv(x, k)
        }"""
    )
    with refused("shape_mismatch", "NHWC"):
        load(model, {"x": counting(4, 8, 8, 3)})


def test_the_sample_that_does_not_fit_is_named(load):
    with refused("shape_mismatch", "Sample '1'"):
        load({"x": ["n", 3]}, {"0/x": counting(1, 3), "1/x": counting(1, 4)})


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"x": counting(4, 3), "labels": np.arange(4)}, [1]),
        ({"x": counting(4, 1, 3), "labels": np.arange(4.0)}, [1]),
        ({"x": counting(4, 3), "labels": np.full((4, 2), 0.5)}, [[0.5, 0.5]]),
        ({"x": counting(4, 3), "labels": counting(4, 3, dtype=int)}, [[3, 4, 5]]),
        ({"x": counting(4, 2, 3), "labels": counting(4, 2, dtype=int)}, [2, 3]),
        (per_sample(x=counting(4, 1, 3), labels=np.arange(4)), [1]),
        (per_sample(x=counting(4, 1, 3), labels=counting(4, 1, dtype=int)), [1]),
        (per_sample(x=counting(4, 3), labels=counting(4, 3, dtype=int)), [[3, 4, 5]]),
        (per_sample(x=counting(4, 1, 3)) | {"labels": np.arange(4)}, [1]),
        (b'[{"x": [1, 2, 3], "labels": 0}, {"x": [1, 2, 3], "labels": 1}]', [1]),
    ],
)
def test_labels_keep_a_batch_axis(load, data, expected):
    sample = load({"x": ["n", 3]}, data)[1]
    assert_same(sample.labels, np.array(expected))
    assert list(sample.feed) == ["x"]


def test_an_input_called_labels_is_an_input(load):
    sample = load({"x": ["n", 3], "labels": ["n"]}, {"x": counting(4, 3), "labels": counting(4)})[1]
    assert sample.labels is None
    assert_same(sample.feed["labels"], np.float32([1]))


def test_labels_of_another_length_are_refused(load):
    with refused("labels_mismatch", "4 samples", "[3]"):
        load({"x": ["n", 3]}, {"x": counting(4, 3), "labels": np.arange(3)})


@pytest.mark.parametrize(
    "data",
    [
        {"x": counting(2, 3), "labels": np.array(["cat", "dog"])},
        per_sample(x=counting(2, 3), labels=[1]),
    ],
)
def test_labels_that_cannot_be_scored_are_dropped_with_a_warning(load, data):
    assert load({"x": ["n", 3]}, data)[0].labels is None
    assert "labels_ignored" in load.warnings
