"""Every output is judged, whatever its type and whatever the budget names."""

import numpy as np
import pytest

from quantry.engine.devices.cpu import CpuSession
from tests.engine.accuracy.signals import noisy, normal

HEADER = '<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 2]>'
X = normal(60, 1, 40)
HEADS = {
    "label": ("int64[1] y", "y = ArgMax<axis = 1, keepdims = 0>(s)"),
    "text": ("string[1] y", "n = ArgMax<axis = 1, keepdims = 0>(s) y = Cast<to = 8>(n)"),
    "rare": ("bool[1, 40] y", "t = Constant<value_float = 2.2>() y = Greater(s, t)"),
    "top": ("int64[1, 5] y", "k = Constant<value_ints = [5]>() v, y = TopK(s, k)"),
    "found": (
        "int64[2, m] y",
        "t = Constant<value_float = 1.0>() g = Greater(s, t) y = NonZero(g)",
    ),
    "pixels": (
        "int32[1, 40] y",
        "t = Constant<value_float = 40.0>() p = Mul(s, t) y = Cast<to = 6>(p)",
    ),
}


def assess(bench, head, got, budget=None, rules=()):
    """The head reads scores that the test dictates, beside a float output that is exact."""
    declared, body = head
    paths = [
        bench.save(
            f"{HEADER} g (float[1, 40] a, float[1, 40] b) => (float[1, 40] e, {declared}) "
            f"{{ e = Identity(a) s = Identity({side}) {body} }}"
        )
        for side in "ab"
    ]
    feeds = [{"a": a, "b": b} for a, b in zip(X, got, strict=True)]
    judge = bench.judge(paths[0], feeds, budget or {"sqnr_db": 25}, rules)
    return judge.assess(CpuSession(paths[1]))


@pytest.mark.parametrize("kind", HEADS)
def test_a_sound_head_passes_and_a_ruined_or_constant_one_fails(bench, kind):
    assert assess(bench, HEADS[kind], noisy(X, 0.03)).passed
    for ruined in (noisy(X, 1), 0 * X):
        found = assess(bench, HEADS[kind], ruined, {"sqnr_db": 15})
        assert (found.passed, found.deciding.output) == (False, "y")
        assert found.outputs[1].worst_samples


def test_an_ignored_output_is_not_judged(bench):
    assert assess(bench, HEADS["label"], -X, rules=[{"name": "y", "ignore": True}]).passed


def test_a_ranking_must_keep_its_first_entry(bench):
    order = np.argsort(-X)
    got = X.copy()
    np.put_along_axis(got, order[..., 1:2], 9, -1)
    assert assess(bench, HEADS["top"], got).outputs[1].missed == ["list_overlap"]


def test_integers_that_no_float_decides_must_be_equal(bench):
    lengths = np.arange(50).reshape(50, 1)
    assert bench.assess({"n": lengths}, {"n": lengths}).passed
    assert not bench.assess({"n": lengths}, {"n": np.maximum(lengths, 1)}).passed


def test_a_float_output_that_the_budget_does_not_name_must_not_collapse(bench):
    golden, budget = {"logits": X, "embedding": X}, {"agreement": 0.9}
    assert bench.assess(golden, golden | {"embedding": noisy(X, 0.1)}, budget).passed
    assert not bench.assess(golden, golden | {"embedding": noisy(X, 0.5)}, budget).passed


def test_an_empty_budget_only_measures(bench):
    found = bench.assess({"y": X}, {"y": -X}, {})
    assert (found.judged, found.misses) == (False, [])


def test_a_map_must_keep_its_keys_and_a_sequence_its_shapes(bench):
    text = f"""{HEADER} g (float[1, 40] x) => (seq(map(int64, float)) p, seq(float) s) {{
        p = ai.onnx.ml.ZipMap<classlabels_int64s = KEYS>(x)
        sizes = Constant<value_ints = SIZES>()
        s = SplitToSequence<axis = 1>(x, sizes)
    }}"""
    path, other = (
        bench.save(text.replace("KEYS", str(list(range(n, n + 40)))).replace("SIZES", str(sizes)))
        for n, sizes in enumerate([[10, 30], [30, 10]])
    )
    found = bench.judge(path, [{"x": x} for x in X], {"sqnr_db": 25}).assess(CpuSession(other))
    assert [output.missed[-1] for output in found.outputs] == ["shape", "shape"]


def test_rows_that_are_missing_do_not_agree_by_default(bench):
    x = normal(9, 1, 6, 3) + np.float32([9, 0, 0])
    found = bench.assess({"logits": x}, {"logits": x[:, :, :1]}, {"agreement": 0.9})
    assert found.outputs[0].agreement == 0
