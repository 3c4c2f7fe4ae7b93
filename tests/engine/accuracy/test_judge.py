import numpy as np
import pytest
from pytest import approx
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

from quantry.engine.devices.cpu import CpuSession
from quantry.errors import InputError
from tests.engine.accuracy.signals import codes, noisy, normal, sqnr

X = normal(40, 1, 10)
HEADER = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 2]>'


@pytest.mark.parametrize(
    ("noise", "budget", "passed", "warned"),
    [
        (1, {"sqnr_db": 25}, False, False),
        (0.3, {"sqnr_db": 10}, True, True),
        (0.001, {"sqnr_db": 25}, True, False),
        (1, {"agreement": 0.1}, True, False),
    ],
)
def test_an_offset_in_the_logits_hides_no_changed_decisions(bench, noise, budget, passed, warned):
    found = bench.assess({"logits": X - 100}, {"logits": noisy(X, noise) - 100}, budget)
    assert (found.passed, "decisions_changed" in codes(found)) == (passed, warned)


def test_value_metrics_match_their_definitions(bench):
    got = noisy(X, 0.1)
    found = bench.assess({"y": X}, {"y": got})
    (y,) = found.outputs
    assert y.sqnr_db == found.sqnr_db == approx(sqnr(X, got))
    assert y.cosine == approx((X * got).sum() / np.linalg.norm(X) / np.linalg.norm(got))
    assert y.max_error == approx(np.abs(X - got).max())
    assert y.worst_channel_sqnr_db == approx(min(sqnr(X[..., c], got[..., c]) for c in range(10)))
    assert y.intervals["sqnr_db"][0] < y.sqnr_db < y.intervals["sqnr_db"][1]
    assert (y.agreement, y.kl, y.accuracy_drop, y.missed) == (None, None, None, ["sqnr_db"])
    assert not found.passed
    assert found.slack_db == approx(y.sqnr_db - 25)


@pytest.mark.parametrize(
    ("name", "form"),
    [("logits", np.asarray), ("y", lambda x: softmax(x, -1)), ("y", lambda x: log_softmax(x, -1))],
)
def test_class_metrics_are_the_same_for_logits_and_probabilities(bench, name, form):
    got, labels = noisy(X, 0.5), noisy(X, 0.3, seed=2).argmax(-1)
    found = bench.assess({name: form(X)}, {name: form(got)}, {"kl": 1}, labels=labels)
    (y,) = found.outputs
    assert y.agreement == approx(np.mean(X.argmax(-1) == got.argmax(-1)))
    assert y.float_accuracy == approx(np.mean(X.argmax(-1) == labels))
    assert y.accuracy_drop == approx(y.float_accuracy - np.mean(got.argmax(-1) == labels))
    assert y.kl == approx(entropy(softmax(X, -1), softmax(got, -1), axis=-1).mean(), rel=1e-4)
    assert y.class_axis == 1
    assert "class_axis_recognised" in codes(found)


def test_a_stated_class_axis_and_one_hot_labels(bench):
    x = normal(9, 1, 3, 4, 4)
    labels = np.moveaxis(np.eye(3)[x.argmax(2)], -1, 2)
    rules = [{"name": "y", "class_axis": -3}]
    found = bench.assess({"y": x}, {"y": -x}, {"accuracy_drop": 0.1}, rules, labels)
    assert (found.outputs[0].accuracy_drop, found.outputs[0].agreement) == (1, 0)
    assert "class_axis_recognised" not in codes(found)


def test_labels_with_no_class_are_left_out(bench):
    labels = X.argmax(-1)
    labels[1], labels[2] = -100, 10
    found = bench.assess({"y": X}, {"y": X}, labels=labels)
    assert found.outputs[0].float_accuracy == 1
    assert "labels_out_of_range" in codes(found)


def test_a_limit_that_is_met_exactly_passes(bench):
    x = normal(100, 1, 4)
    got = np.concatenate([-x[:7], x[7:]])
    assert bench.assess({"logits": x}, {"logits": got}, {"agreement": 0.93}).passed
    assert not bench.assess({"logits": x}, {"logits": got}, {"agreement": 0.931}).passed


@pytest.mark.parametrize("x", [X, 0 * X, X.astype(np.float16), X[:, 0, 0], X[:1]])
def test_identical_outputs_pass_at_the_cap(bench, x):
    found = bench.assess({"y": x}, {"y": x}, {"sqnr_db": 90, "cosine": 1})
    assert (found.passed, found.sqnr_db, found.outputs[0].cosine) == (True, 200, 1)


def test_noise_on_a_silent_output_fails(bench):
    assert bench.assess({"y": 0 * X}, {"y": X}).sqnr_db == -200


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, np.finfo(np.float32).min])
def test_special_values_must_be_reproduced_and_then_do_not_count(bench, special):
    golden, got = X.copy(), noisy(X, 0.01)
    golden[..., 3] = got[..., 3] = special
    found = bench.assess({"logits": golden}, {"logits": got}, {"sqnr_db": 25, "kl": 0.01})
    assert found.passed
    assert found.sqnr_db == approx(sqnr(np.delete(golden, 3, -1), np.delete(got, 3, -1)))
    for sides in ((X, got), (golden, X)):
        broken = bench.assess({"logits": sides[0]}, {"logits": sides[1]}, {"agreement": 0})
        assert not broken.passed
        assert "finite" in broken.outputs[0].missed


def test_ragged_and_empty_samples_add_up(bench):
    golden = [normal(1, length, 6, seed=length) for length in (0, 3, 1, 7)]
    got = [noisy(x, 0.01) for x in golden]
    found = bench.assess({"logits": golden}, {"logits": got})
    assert found.sqnr_db == approx(sqnr(np.hstack(golden), np.hstack(got)))
    assert found.outputs[0].class_axis == 2
    assert "too_few_samples" in codes(found)


@pytest.mark.parametrize(
    ("x", "rules"),
    [
        (X[..., :0], []),
        (X.astype(np.int64)[..., :0], []),
        (X * np.nan, []),
        (X, [{"name": "*", "ignore": 1}]),
    ],
)
def test_nothing_judged_is_not_passed(bench, x, rules):
    found = bench.assess({"y": x}, {"y": x}, rules=rules)
    assert (found.judged, found.passed, found.sqnr_db) == (False, False, None)
    assert "nothing_judged" in codes(found)


@pytest.mark.parametrize("kind", [np.int64, bool, object])
def test_other_types_agree_by_exact_match(bench, kind):
    golden, got = np.ones((10, 1, 2), int), np.ones((10, 1, 2), int)
    got[0] = 0
    sides = [{"y": (x.astype(str) if kind is object else x).astype(kind)} for x in (golden, got)]
    judge, candidate = bench.pair(*sides, {"sqnr_db": 25, "agreement": 0.95})
    (y,) = judge.assess(candidate).outputs
    assert (y.agreement, y.sqnr_db, y.missed) == (0.9, None, ["agreement"])
    assert judge.noise(0, [sides[1]["y"][0]]) == [1]


def test_maps_and_sequences_are_measured(bench):
    text = f"""{HEADER} g (float[1, 10] x) => (seq(map(int64, float)) p, seq(float) s) {{
        k = Constant<value_float = SCALE>()
        z = Mul(x, k)
        scores = Softmax(z)
        p = ai.onnx.ml.ZipMap<classlabels_int64s = {list(range(10))}>(scores)
        s = SequenceConstruct(z, z)
    }}"""
    path, other = (bench.save(text.replace("SCALE", scale)) for scale in ("1.0", "1.1"))
    judge = bench.judge(path, [{"x": x} for x in X], {"agreement": 0.9})
    p, s = judge.assess(CpuSession(other)).outputs
    assert p.agreement == 1
    assert p.sqnr_db == approx(sqnr(softmax(X, -1), softmax(1.1 * X, -1)), abs=0.01)
    assert s.sqnr_db == approx(20, abs=0.01)


def test_missing_rows_are_error_unless_the_shape_is_fixed(bench):
    x = normal(9, 5, 6)
    found = bench.assess({"y": x}, {"y": x[:, :4]})
    assert found.sqnr_db == approx(10 * np.log10((x**2).sum() / (x[:, 4] ** 2).sum()), abs=1e-4)
    assert "output_resized" in codes(found)
    fixed = bench.assess({"y": x}, {"y": x[:, :4]}, {"sqnr_db": 0}, shapes={"y": [5, 6]})
    assert "shape" in fixed.outputs[0].missed
    assert "shape" in bench.assess({"y": x}, {"y": x[:, None]}).outputs[0].missed


def test_rules_override_key_by_key_and_the_last_wins(bench):
    rules = [
        {"name": "*", "ignore": True, "budget": {"cosine": 0.9}},
        {"name": "[ab]", "ignore": False},
        {"name": "a", "budget": {"sqnr_db": 10}},
    ]
    got = {"a": noisy(X, 0.1), "b": X, "c": -X}
    found = bench.assess(dict.fromkeys("abc", X), got, rules=rules)
    assert found.passed
    assert {y.name: y.budget for y in found.outputs} == {
        "a": {"sqnr_db": 10, "cosine": 0.9},
        "b": {"sqnr_db": 25, "cosine": 0.9},
    }


@pytest.mark.parametrize(
    ("budget", "rule", "words"),
    [
        ({"agreement": 0.9}, {"class_axis": False}, "class_axis"),
        ({"kl": 0.1}, {}, "class_axis"),
        ({"accuracy_drop": 0.1}, {"class_axis": 1}, "labels"),
        ({}, {"budget": {"kl": 0.1}}, "applies to none"),
        ({}, {"name": "z*"}, "No output matches"),
        ({}, {"mask": "m"}, "No input matches"),
        ({}, {"mask": "short"}, "cannot mask"),
        ({}, {"class_axis": 2}, "two classes"),
        ({}, {"class_axis": 0}, "two classes"),
        ({}, {"boxes": {}}, "between 0 and 1"),
        ({}, {"boxes": {"layout": "separate", "scores": "y"}}, "does not fit"),
    ],
)
def test_what_cannot_be_judged_is_refused_at_once(bench, budget, rule, words):
    with pytest.raises(InputError, match=words):
        bench.pair({"y": X}, {"y": X}, budget, [{"name": "y"} | rule], inputs={"short": X[..., :3]})


def test_models_that_do_not_run_or_match_are_refused(bench):
    good, renamed, unknown = (
        bench.save(f"{HEADER} g (float[1, 10] x) => (float[1, 10] {y}) {{ {y} = {op}(x) }}")
        for y, op in (("y", "Relu"), ("z", "Relu"), ("y", "Nonesuch"))
    )
    with pytest.raises(InputError, match="cannot load"):
        bench.judge(unknown, [{"x": X[0]}], {})
    with pytest.raises(InputError, match=r"fails on a sample \(x \[10\]\)"):
        bench.judge(good, [{"x": X[0, 0]}], {})
    with pytest.raises(InputError, match="lacks"):
        bench.judge(good, [{"x": X[0]}], {}).assess(CpuSession(renamed))


def test_noise_averages_to_the_noise_over_the_signal(bench):
    got = noisy(X, 0.1)
    rules = [{"name": "skipped", "ignore": True}]
    judge, _ = bench.pair({"skipped": X, "y": X}, {"skipped": X, "y": X}, rules=rules)
    assert not list(bench.folder.glob("goldens*"))
    noise = [judge.noise(index, [None, y]) for index, y in enumerate(got)]
    assert -10 * np.log10(np.mean(noise, 0)) == approx([sqnr(X, got)])
    assert judge.noise(0, [None, np.nan * X[0]]) == [1e6]
