import json

import numpy as np
import pytest
from pydantic import ValidationError

from quantry.errors import InputError
from quantry.schemas.inputs import InputRule
from tests.engine.data.signatures import AXIS_NAMES, DECODER_FILLS, assert_same, counting, decoder
from tests.files.files import npy, refused

IDS = counting(2, 5, dtype=np.int64)


@pytest.mark.parametrize("names", AXIS_NAMES)
def test_token_ids_alone_feed_a_model_with_a_cache(load, names):
    feed = load(decoder(*names), npy(IDS), DECODER_FILLS)[1].feed
    assert list(feed) == list(decoder())
    assert_same(feed["input_ids"], IDS[1:])
    assert_same(feed["attention_mask"], np.ones((1, 5), np.int64))
    assert_same(feed["position_ids"], np.int64([[0, 1, 2, 3, 4]]))
    assert_same(feed["past_key_values.0.value"], np.zeros((1, 3, 0, 4), np.float32))
    assert_same(feed["use_cache_branch"], np.array([False]))


@pytest.mark.parametrize("names", AXIS_NAMES)
def test_fills_continue_from_a_cache_in_the_data(load, names):
    past = counting(2, 3, 7, 4)
    data = {"0/input_ids": IDS[:, :2], "0/past_key_values.0.key": past}
    data["0/past_key_values.0.value"] = past
    feed = load(decoder(*names), data, DECODER_FILLS)[0].feed
    assert_same(feed["past_key_values.0.key"], past)
    assert_same(feed["attention_mask"], np.ones((2, 9), np.int64))
    assert_same(feed["position_ids"], np.int64([[7, 8], [7, 8]]))


def test_fills_follow_each_samples_length(load):
    samples = load(decoder(), {"0/input_ids": IDS[:1, :2], "1/input_ids": IDS}, DECODER_FILLS)
    assert [sample.feed["attention_mask"].shape for sample in samples] == [(1, 2), (2, 5)]


@pytest.mark.parametrize(
    ("dims", "rule", "shape"),
    [
        ([2, "batch", 3, "past", 4], {"fill": "empty"}, (2, 1, 3, 0, 4)),
        ([2, "n", 16], {"fill": "zeros"}, (2, 1, 16)),
        ([None, 16], {"fill": "zeros"}, (1, 16)),
        ([], {"fill": "ones"}, ()),
        (["n", "heads", "past", "size"], {"fill": "empty", "shape": ["n", 2, 0, 8]}, (1, 2, 0, 8)),
        (None, {"fill": "ones", "shape": ["t", 2]}, (5, 2)),
    ],
)
def test_free_axes_are_resolved(load, dims, rule, shape):
    model = {"ids": ("int64", ["n", "t"]), "state": dims}
    assert load(model, {"ids": IDS}, [{"name": "state", **rule}])[0].feed["state"].shape == shape


@pytest.mark.parametrize(
    ("dims", "rule", "code", "words"),
    [
        (["n", "width"], {"fill": "zeros"}, "invalid_fill", "'width'"),
        (None, {"fill": "zeros"}, "invalid_fill", '"shape": [1]'),
        (["batch", 4], {"fill": "empty"}, "invalid_fill", '"fill": "zeros"'),
        ([1, 4], {"fill": "empty"}, "invalid_fill", '"fill": "zeros"'),
        ([1, 4], {"fill": "zeros", "shape": [1, 5]}, "shape_mismatch", "[1, 4]"),
        (["a", "b"], {"fill": "ones", "shape": [10**6, 10**6]}, "too_large", "limit"),
        ([1], {"fill": "ones", "name": "stat"}, "no_match", "'state'"),
    ],
)
def test_a_fill_that_cannot_be_made_is_refused(load, dims, rule, code, words):
    with refused(code, words):
        load(
            {"ids": ("int64", ["n", "t"]), "state": dims}, {"ids": IDS}, [{"name": "state"} | rule]
        )


def test_the_last_rule_wins_and_data_wins_over_rules(load):
    rules = [{"name": "*", "fill": "zeros"}, {"name": "b", "fill": "ones"}]
    feed = load({name: ["n"] for name in "abc"}, {"c": np.float32([7])}, rules)[0].feed
    assert feed == {"a": [0], "b": [1], "c": [7]}


def test_the_refusal_offers_rules_that_work(load):
    with pytest.raises(InputError) as caught:
        load(decoder(), {"input_ids": IDS})
    rules = json.loads(caught.value.message.split("`")[1])["inputs"]
    assert {InputRule(**rule) for rule in rules} == set(DECODER_FILLS)


@pytest.mark.parametrize("rule", [{}, {"fill": "ones", "image": {}}, {"image": {}, "shape": [1]}])
def test_a_rule_says_exactly_one_thing(rule):
    with pytest.raises(ValidationError):
        InputRule(name="x", **rule)
