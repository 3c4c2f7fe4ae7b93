import numpy as np
import pytest
from pytest import approx

from quantry.engine.tensors.masks import align, padding_mask
from tests.engine.accuracy.signals import codes, noisy, normal, sqnr

MASKS = np.tile(np.int64([1, 1, 1, 0, 0]), (9, 1, 1))
ROW = MASKS[0]


@pytest.mark.parametrize("name", ["attention_mask", "input_mask:0", "mask", "serving/attn_mask"])
def test_plain_masks_are_recognised(name):
    assert padding_mask({"ids": ROW, name: ROW}) == name


@pytest.mark.parametrize(
    "feed",
    [
        {"src_key_padding_mask": ROW},
        {"attention_mask": -1e4 * (1 - ROW)},
        {"attention_mask": 0 * ROW},
        {"mask": np.ones((1, 1, 4, 4))},
        {"attention_mask": ROW, "decoder_attention_mask": ROW},
    ],
)
def test_doubtful_masks_are_not(feed):
    assert padding_mask(feed) is None


def test_a_mask_finds_its_axis():
    feed = {"ids": ROW[:, :3], "mask": ROW}
    assert align(feed, "mask", (1, 2, 5, 8)).shape == (1, 1, 5, 1)
    assert align(feed, "mask", (1, 3, 8)).ravel().tolist() == [True, False, False]
    assert align(feed, "mask", (1, 8)) is None


@pytest.mark.parametrize(("name", "stated"), [("attention_mask", {}), ("real", {"mask": "real"})])
def test_padding_is_left_out_of_every_metric(bench, name, stated):
    x = normal(9, 1, 5, 4)
    got = noisy(x, 1e-4)
    got[:, :, 3:] = np.nan
    rules = [{"name": "logits"} | stated]
    found = bench.assess({"logits": x}, {"logits": got}, rules=rules, inputs={name: MASKS})
    (y,) = found.outputs
    assert (y.mask, y.agreement) == (name, 1)
    assert y.sqnr_db == approx(sqnr(x[:, :, :3], got[:, :, :3]))
    assert ("mask_recognised" in codes(found)) == (not stated)


def test_padding_cannot_win_a_span(bench):
    x = normal(9, 1, 5)
    got = np.where(MASKS, x, np.float32(50))
    sides = {"start_logits": x}, {"start_logits": got}
    (y,) = bench.assess(*sides, inputs={"attention_mask": MASKS}).outputs
    assert (y.agreement, y.kl) == (1, 0)


@pytest.mark.parametrize("name", ["embedding", "logits"])
def test_an_output_as_wide_as_the_text_is_long_is_not_masked(bench, name):
    x = {name: normal(9, 1, 5)}
    assert bench.assess(x, x, inputs={"attention_mask": MASKS}).outputs[0].mask is None
