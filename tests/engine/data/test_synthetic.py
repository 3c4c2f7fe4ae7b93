import time
from itertools import permutations

import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.data.synthetic import synthetic_feed
from tests.engine.data.signatures import (
    AXIS_NAMES,
    DECODER_FILLS,
    assert_same,
    counting,
    decoder,
    taking,
)
from tests.files.files import refused

IDS = np.int64([[5, 6, 7]])
CACHE = "past_key_values.0.value"


def shapes_of(feed):
    return {name: array.shape for name, array in feed.items()}


@pytest.mark.parametrize("names", AXIS_NAMES)
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    ("shapes", "batch", "new", "past"),
    [
        ({"input_ids": [1, 64]}, 1, 64, 0),
        ({"input_ids": [4, 2]}, 4, 2, 0),
        ({"input_ids": [1, 1], "past_key_values.*": [1, 3, 128, 4]}, 1, 1, 128),
        ({"input_ids": [1, 3], "past_key_values.*": [1, 3, 9, 4]}, 1, 3, 9),
        ({"input_ids": [2, 1], "attention_mask": [2, 10]}, 2, 1, 9),
    ],
)
def test_a_decoder_is_fed_consistently(load, names, real, shapes, batch, new, past):
    model, rules = taking(decoder(*names)), DECODER_FILLS if real else []
    like = load(model, {"input_ids": IDS}, rules)[0].feed if real else None
    feed = synthetic_feed(model, rules, shapes, like)
    assert feed["input_ids"].shape == (batch, new)
    assert feed[CACHE].shape == (batch, 3, past, 4)
    assert_same(feed["attention_mask"], np.ones((batch, past + new), np.int64))
    assert_same(feed["position_ids"], np.tile(np.arange(past, past + new), (batch, 1)))
    assert_same(feed["use_cache_branch"], np.array([past > 0]))


def test_a_real_sample_is_tiled_and_only_tied_axes_follow():
    tokens = ("int64", ["n", "t"])
    model = taking({"ids": tokens, "mask": tokens, "types": tokens, "other": ("int64", ["n", "u"])})
    like = {"ids": IDS, "mask": np.int64([[1, 0, 0]]), "types": IDS - 5, "other": IDS[:, :2]}
    feed = synthetic_feed(model, [], {"ids": [2, 4]}, like)
    assert feed["ids"].tolist() == [[5, 6, 7, 5]] * 2
    assert feed["types"].tolist() == [[0, 1, 2, 0]] * 2
    assert feed["mask"].tolist() == [[1, 1, 1, 1]] * 2
    assert feed["other"].tolist() == [[5, 6]] * 2


def test_with_no_shapes_a_real_sample_is_kept(load):
    model, past = taking(decoder()), counting(1, 3, 2, 4)
    data = {"input_ids": IDS, "attention_mask": np.int64([[0, 1, 1, 1, 0]])}
    like = load(model, data | {"past_key_values.0.key": past, CACHE: past}, DECODER_FILLS)[0].feed
    feed = synthetic_feed(model, DECODER_FILLS, {}, like)
    for name, array in like.items():
        assert_same(feed[name], array)


def test_free_axes_get_usual_sizes_and_values_their_types():
    model = taking(
        {
            "image": ["n", 3, "h", "w"],
            "input_values": ["n", "samples"],
            "past_values": ("float16", ["n", "t", 2]),
            "text": ("string", ["n"]),
            "gain": [],
            "fixed_cache": ["n", 2, 8, 4],
        }
    )
    feed = synthetic_feed(model, [], {})
    assert shapes_of(feed) == {
        "image": (1, 3, 224, 224),
        "input_values": (1, 16000),
        "past_values": (1, 32, 2),
        "text": (1,),
        "gain": (),
        "fixed_cache": (1, 2, 8, 4),
    }
    assert [array.dtype.char for array in feed.values()] == list("ffeOff")
    assert feed["image"].std() == pytest.approx(1, abs=0.05)
    assert_same(synthetic_feed(model, [], {})["image"], feed["image"])


def test_integers_are_valid_indices_of_the_tables_they_reach():
    model = ir.from_onnx_text(
        """<ir_version: 8, opset_import: ["": 17]>
        net (int32[n, t] ids, int64[n, t] unknown) => (float[n, t] y) <float[3] table = {1, 2, 3}> {
            wide = Cast<to = 7>(ids)
            y = Gather(table, wide)
        }"""
    )
    feed = synthetic_feed(model, [], {})
    assert set(feed["ids"].flat) == {0, 1, 2}
    assert set(feed["unknown"].flat) == {0}


@pytest.mark.parametrize(
    ("shapes", "code"),
    [
        ({"y": [1, 3]}, "no_match"),
        ({"x": [1, 4]}, "shape_mismatch"),
        ({"x": [3]}, "shape_mismatch"),
        ({"x": [-1, 3]}, "shape_mismatch"),
        ({"x": [10**12, 3]}, "too_large"),
    ],
)
def test_a_shape_that_cannot_be_fed_is_refused(shapes, code):
    with refused(code, "'x'"):
        synthetic_feed(taking({"x": ["n", 3]}), [], shapes)


@pytest.mark.parametrize("order", list(permutations(["*", "a*", "*1", "b1"])))
def test_overlapping_patterns_give_the_same_shapes_in_any_order(order):
    model = taking({name: ["n" + name] for name in ("a1", "a2", "b1", "c1", "d")})
    sizes = {"*": [1], "a*": [2], "*1": [3], "b1": [4]}
    feed = synthetic_feed(model, [], {pattern: sizes[pattern] for pattern in order})
    assert [len(array) for array in feed.values()] == [2, 2, 4, 3, 1]


def test_a_short_sample_is_repeated_to_a_great_length_quickly():
    started = time.process_time()
    feed = synthetic_feed(taking({"x": [1, "t"]}), [], {"x": [1, 10**6]}, {"x": counting(1, 2)})
    assert time.process_time() - started < 5  # in quadratic time it takes minutes
    assert_same(feed["x"], np.tile(counting(1, 2), 500_000))
