"""Guessed masks, thresholds and classes, and the fixes that refusals offer."""

import json
import re

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, softmax

from quantry.engine.devices.cpu import CpuSession
from quantry.errors import InputError
from tests.engine.accuracy.signals import codes, noisy, normal

X = normal(200, 1, 5)
SEQUENCES = normal(20, 1, 6, 4)
PADDING = np.tile(np.int64([1, 1, 1, 1, 0, 0]), (20, 1, 1))


def masked(bench, name, mask, kept_noise, hidden_noise, rules=()):
    noise = np.where(mask[..., None], kept_noise, hidden_noise).astype(np.float32)
    got = SEQUENCES + noise * normal(*SEQUENCES.shape, seed=1)
    return bench.assess({"y": SEQUENCES}, {"y": got}, rules=rules, inputs={name: mask})


@pytest.mark.parametrize(
    ("name", "mask"), [("mask", PADDING), ("attn_mask", np.roll(PADDING, 3, -1))]
)
def test_a_mask_that_may_mark_known_values_is_not_used(bench, name, mask):
    (y,) = masked(bench, name, mask, 0.01, 1).outputs
    assert (y.mask, y.missed) == (None, ["sqnr_db"])


def test_a_guessed_mask_never_hides_the_only_error(bench):
    assert masked(bench, "attention_mask", PADDING, 0, 1).outputs[0].missed == ["unmasked_sqnr_db"]
    stated = [{"name": "y", "mask": "attention_mask"}]
    assert masked(bench, "attention_mask", PADDING, 0, 1, stated).passed


def test_a_guessed_mask_that_decides_is_a_caveat_and_can_be_turned_off(bench):
    found = masked(bench, "attention_mask", PADDING, 0.02, 0.3)
    assert found.passed
    assert "guessed mask 'attention_mask'" in found.caveats[0]
    assert not masked(bench, "attention_mask", PADDING, 0.02, 0.01).caveats
    off = [{"name": "y", "mask": None}]
    assert not masked(bench, "attention_mask", PADDING, 0.02, 0.3, off).passed


@pytest.mark.parametrize(("form", "threshold"), [(np.asarray, 0), (expit, 0.5)])
def test_one_score_decides_by_a_threshold(bench, form, threshold):
    x, got, labels = X[..., :1], noisy(X[..., :1], 0.3), noisy(X[..., 0], 0.5, seed=2) > 0
    budget = {"agreement": 0.5, "accuracy_drop": 0.5, "kl": 1}
    found = bench.assess({"y": form(x)}, {"y": form(got)}, budget, labels=labels)
    (y,) = found.outputs
    assert (y.threshold, y.agreement) == (threshold, approx(np.mean((x > 0) == (got > 0))))
    assert y.float_accuracy == approx(np.mean((x[..., 0] > 0) == labels))
    p, q = expit(x), expit(got)
    assert y.kl == approx(np.mean(p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))), 1e-3)
    assert "threshold_recognised" in codes(found)


def test_a_guessed_threshold_that_all_scores_are_under_does_not_decide_alone(bench):
    x = X[..., :1] - 9
    sides = {"logits": x}, {"logits": noisy(x, 0.5)}
    found = bench.assess(*sides, {"agreement": 0.7})
    assert (found.outputs[0].agreement, found.passed) == (1, False)
    assert "one_sided_decisions" in codes(found)
    stated = bench.assess(*sides, {"agreement": 0.7}, [{"name": "logits", "threshold": -9}])
    assert stated.passed
    assert stated.outputs[0].agreement == approx(0.85, abs=0.05)


def test_a_regression_beside_a_classifier_gets_no_threshold(bench):
    sides = {"logits": X, "price": X[..., :1]}
    assert bench.assess(sides, sides, {"agreement": 0.9}).outputs[1].threshold is None


@pytest.mark.parametrize("budget", [{"agreement": 0.9}, {"accuracy_drop": 0.1}])
@pytest.mark.parametrize("lead", [3, 4, 9])
def test_a_constant_class_does_not_pass_on_skewed_data(bench, budget, lead):
    usual = np.float32([lead, 0, 0, 0, 0])
    x = X + usual
    assert np.mean(x.argmax(-1) == 0) >= 0.9
    for got, passed in ((0 * x + usual, False), (noisy(x, 0.02), True)):
        found = bench.assess({"logits": x}, {"logits": got}, budget, labels=x.argmax(-1))
        assert found.passed == passed


@pytest.mark.parametrize(
    "classes", [np.arange(1, 6), np.array([7, -1, 30, 2, 0]), np.array(list("vwxyz"), object)]
)
def test_the_classes_are_those_of_the_label_output(bench, classes):
    got, truth = noisy(X, 0.5), noisy(X, 0.2, seed=2).argmax(-1)
    sides = [{"label": classes[x.argmax(-1)], "p": softmax(x, -1)} for x in (X, got)]
    found = bench.assess(*sides, {"accuracy_drop": 0.01}, labels=classes[truth])
    drop = np.mean(X.argmax(-1) == truth) - np.mean(got.argmax(-1) == truth)
    assert [output.accuracy_drop for output in found.outputs] == approx([drop, drop])
    assert not found.passed


def test_the_classes_are_the_keys_of_a_map(bench):
    path = bench.save("""<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 2]>
        g (float[1, 5] x) => (seq(map(int64, float)) p) {
            s = Softmax(x)
            p = ai.onnx.ml.ZipMap<classlabels_int64s = [5, 4, 3, 2, 1]>(s)
        }""")
    judge = bench.judge(path, [{"x": x} for x in X], {"accuracy_drop": 0}, labels=5 - X.argmax(-1))
    assert judge.assess(CpuSession(path)).outputs[0].float_accuracy == 1


def test_labels_too_few_to_trust_limit_every_change(bench):
    x, labels = X[:12], np.arange(12).reshape(12, 1) % 5
    found = bench.assess({"logits": x}, {"logits": -x}, {"accuracy_drop": 0.5}, labels=labels)
    assert "agreement" in found.outputs[0].missed
    assert "labels_in_doubt" in codes(found)


def test_labels_give_no_class_axis_to_an_output_that_they_do_not_fit(bench):
    golden = {"logits": X, "vector": normal(200, 1, 16)}
    got = golden | {"vector": 9 * golden["vector"]}
    found = bench.assess(golden, got, {"accuracy_drop": 0.1}, labels=X.argmax(-1))
    assert (found.outputs[1].class_axis, found.passed) == (None, False)


RANDOM = np.random.default_rng(0).integers(0, 5, (200, 1))


@pytest.mark.parametrize(
    ("x", "recipe", "labels", "words"),
    [
        ({"logits": X}, {"budget": {"accuracy_drop": 0.01}}, X.argmax(-1) + 1, "count from 1"),
        ({"logits": X}, {"budget": {"accuracy_drop": 0.01}}, (X.argmax(-1) + 2) % 5, "chance"),
        ({"logits": X[:9]}, {"budget": {"accuracy_drop": 0.01}}, None, "changed decisions"),
        ({"y[`]": X[:9]}, {"budget": {"kl": 1}}, None, "last axis"),
        (
            {"y": X[:9]},
            {"outputs": [{"name": "y", "budget": {"accuracy_drop": 0}}]},
            None,
            "changed decisions",
        ),
        ({"y": RANDOM[:9]}, {"budget": {"kl": 0.1}}, None, "changed decisions"),
        (
            {"y": X[:9, :, :1]},
            {"budget": {"agreement": 0.9}, "outputs": [{"name": "y", "threshold": False}]},
            None,
            "SQNR",
        ),
    ],
)
def test_a_refusal_offers_a_fix_that_works_as_pasted(bench, x, recipe, labels, words):
    def assess(recipe):
        return bench.assess(x, x, recipe.get("budget"), recipe.get("outputs", ()), labels)

    with pytest.raises(InputError, match=words) as refusal:
        assess(recipe)
    (fix,) = re.findall(r"`(\{[^`]*\})`", refusal.value.message)
    assert assess(recipe | json.loads(fix)).passed
