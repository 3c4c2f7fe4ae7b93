import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

from quantry.engine.context import Context
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.passes import fuse
from quantry.engine.passes.prepare import prepare
from quantry.engine.passes.runner import Pass
from quantry.engine.passes.table import PASSES
from tests.engine.graphs import LOWEST, build, feed_for, find, fused, normal, ops

CONSTANTS = {
    **{f"w{name}": normal(16, 16, seed=seed) / 4 for seed, name in enumerate("qkvo")},
    **{f"w{name}2": normal(16, 8, seed=seed) / 4 for seed, name in enumerate("kv")},
    **{"split": [0, 0, -1, 4], "join": [0, 0, 16], "two": [2], "zero": [0], "four": [4]},
    **{
        "middle": [1, 2],
        "one": [1],
        "last": [-1],
        "half": 0.5,
        "nought": 0.0,
    },
    **{"lowest": LOWEST, "infinite": -np.inf, "mild": -1e4, "speeds": [0.3, 1.1], "i0": 0, "i1": 1},
}
ENDS = "(float[n,t,16] x, bool[n,t] keep) => (float[n,t,16] y)"


def heads(name, weight=""):
    return f"""{name}0 = MatMul(x, w{name}{weight})  {name}1 = Reshape({name}0, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}1) """


def attention(
    mask="m = Identity(s)", front=None, q="q", k="k", v="v", after="p2 = Identity(p)", ends=ENDS
):
    body = f"""{front or heads("q") + heads("k") + heads("v")}
        kt = Transpose<perm = [0, 1, 3, 2]>({k})  r = MatMul({q}, kt)  s = Mul(r, half)
        seen = Unsqueeze(keep, middle)  hidden = Not(seen)  {mask}
        p = Softmax<axis = -1>(m)  {after}  o = MatMul(p2, {v})
        o1 = Transpose<perm = [0, 2, 1, 3]>(o)  o2 = Reshape(o1, join)  y = MatMul(o2, wo)"""
    return build(f"{ends} {{ {body} }}", **CONSTANTS)


def padded(*rows):
    keep = np.array(rows, bool)
    return {"x": normal(*keep.shape, 16), "keep": keep}


FEEDS = padded([1, 1, 0]), padded([1, 0, 1, 0, 0], [0, 1, 1, 0, 0]), padded([1], [1], [1])
NOTHING_SEEN = padded([0, 0, 0], [1, 0, 0])
CAUSAL = """n = Shape<start = 1>(keep)  size = Concat<axis = 0>(n, n)
    all = Expand(lowest, size)  future = Trilu(all, i1)"""


def layers(model):
    return {
        node.name: (node.inputs[0].name, node.outputs[0].name)
        for node in model.graph
        if node.op_type == "MatMul" and node.inputs[1].is_initializer()
    }


def test_attention_leaves_only_the_layers_with_their_names(tmp_path):
    model = attention()
    result = fused(model, *FEEDS)
    assert ops(result) == ["MatMul", "MatMul", "MatMul", "Attention", "MatMul"]
    assert layers(result) == layers(prepare(model, [], Context(tmp_path)))


@pytest.mark.parametrize(
    "mask",
    [
        "h = Cast<to = 1>(hidden) b = Mul(h, lowest) m = Add(s, b)",
        "h = Cast<to = 1>(hidden) b = Mul(h, mild) m = Add(b, s)",
        "m = Where(hidden, lowest, s)",
        "m = Where(seen, s, mild)",
    ],
)
def test_padding_masks_at_any_batch_and_length(mask):
    result = fused(attention(mask), *FEEDS, NOTHING_SEEN)
    assert "Softmax" not in ops(result)
    assert find(result, "Attention").inputs[1].producer().op_type == "Gather"


def test_minus_infinity_with_empty_rows_zeroed():
    after = "bad = IsNaN(p) p2 = Where(bad, nought, p)"
    model = attention("b = Where(seen, nought, infinite) m = Add(s, b)", after=after)
    assert "Softmax" not in ops(fused(model, *FEEDS, NOTHING_SEEN))


@pytest.mark.parametrize(
    "rest", ["m = Add(s, future)", "c = Add(s, future) m = Where(seen, c, lowest)"]
)
def test_causal_masks(rest):
    assert "Softmax" not in ops(fused(attention(f"{CAUSAL} {rest}"), *FEEDS))


def turned(name):
    return f"""{name}a = Slice({name}, zero, two, last)  {name}b = Slice({name}, two, four, last)
        {name}n = Neg({name}b)  {name}h = Concat<axis = -1>({name}n, {name}a)
        {name}c = Mul({name}, cos)  {name}s = Mul({name}h, sin)  {name}r = Add({name}c, {name}s) """


def repeated(name):
    return f"""{name}u = Unsqueeze({name}, two)
        {name}front = Shape<end = 2>({name})  {name}back = Shape<start = 2>({name})
        {name}wide = Concat<axis = 0>({name}front, two, {name}back)
        {name}e = Expand({name}u, {name}wide)  {name}rows = Shape<end = 1>({name})
        {name}to = Concat<axis = 0>({name}rows, four, {name}back)
        {name}g = Reshape({name}e, {name}to) """


def decoder(second_half):
    angles = f"""sizes = Shape(x)  length = Gather(sizes, i1)  steps = Range(i0, length, i1)
        real = Cast<to = 1>(steps)  column = Unsqueeze(real, one)  angle = Mul(column, speeds)
        other = Mul(angle, half)  both = Concat<axis = -1>(angle, {second_half})
        cos = Cos(both)  sin = Sin(both) """
    front = angles + heads("q") + heads("k", "2") + heads("v", "2") + turned("q") + turned("k")
    return attention(front=front + repeated("kr") + repeated("v"), q="qr", k="krg", v="vg")


def test_rotary_embeddings_and_grouped_queries():
    result = fused(decoder("angle"), *FEEDS)
    assert ops(result).count("RotaryEmbedding") == 2
    assert "Transpose" not in ops(result)
    assert find(result, "Attention").attributes.get_int("kv_num_heads") == 2


def test_a_rotation_whose_halves_differ_stays():
    found = ops(fused(decoder("other"), *FEEDS))
    assert "Attention" in found
    assert "RotaryEmbedding" not in found


def test_a_key_value_cache_that_may_be_empty():
    front = heads("q") + heads("k", "2") + heads("v", "2")
    front += "keys = Concat<axis = 2>(past, k)  values = Concat<axis = 2>(past, v) "
    ends = "(float[n,t,16] x, bool[n,u] keep, float[n,2,p,4] past) => (float[n,t,16] y)"
    front += repeated("keys") + repeated("values")
    model = attention("m = Where(seen, s, lowest)", front, k="keysg", v="valuesg", ends=ends)
    feeds = [
        {"x": normal(n, t, 16), "past": normal(n, 2, p, 4), "keep": normal(n, t + p) > -1}
        for n, t, p in ((1, 3, 0), (2, 1, 5), (3, 2, 2))
    ]
    node = find(fused(model, *feeds), "Attention")
    assert [value.name for value in node.inputs[1:3]] == ["keys", "values"]


def test_one_head_with_no_axis_for_it():
    body = """q = MatMul(x, wq)  kt = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(q, kt)
        seen = Unsqueeze(keep, one)  m = Where(seen, s, lowest)  p = Softmax(m)  y = MatMul(p, x)"""
    assert "Softmax" not in ops(fused(build(f"{ENDS} {{ {body} }}", **CONSTANTS), *FEEDS))


def test_weights_that_are_also_read_elsewhere_are_not_fused_away():
    model = attention(after="p2 = Mul(p, p)")
    result = fused(model, *FEEDS)
    assert "Attention" not in ops(result)
    assert result.opset_imports[""] == 21


def test_nothing_is_fused_without_proof(tmp_path, monkeypatch):
    context = Context(tmp_path)
    model = prepare(attention(), [], context)
    assert fuse.fuse_for_onnxruntime(model, [], context) is model

    def faulty(editor):
        find(editor.model, "Softmax").op_type = "LogSoftmax"

    monkeypatch.setitem(PASSES, "fuse", (Pass("faulty", faulty),))
    assert fuse.fuse_for_onnxruntime(model, FEEDS[:1], context) is model
    assert [warning.code for warning in context.warnings] == ["fusion_skipped"]


def optimised_ops(model, folder):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    CpuSession.of(model, folder, options).run(feed_for(model))
    return ops(ir.load(folder / "optimised.onnx"))


def test_the_runtime_does_not_merge_a_residual_into_its_norm(tmp_path):
    body = "a = Relu(x)  b = Add(a, x)  y = LayerNormalization(b, g, g)"
    model = build(f"(float[n,3,8] x) => (float[n,3,8] y) {{ {body} }}", g=normal(8))
    assert "SkipLayerNormalization" in optimised_ops(model, tmp_path)
    assert "SkipLayerNormalization" not in optimised_ops(fused(model), tmp_path)


def test_a_shift_between_convolutions_keeps_their_layout():
    body = "a = Conv(x, w)  h = HardSwish(a)  s = Add(h, k)  y = Conv<pads = [1, 1, 1, 1]>(s, w)"
    text = f"(float[n,4,5,5] x) => (float[n,4,3,3] y) {{ {body} }}"
    result = fused(build(text, w=normal(4, 4, 3, 3) / 6, k=0.5))
    assert ops(result) == ["Conv", "HardSwish", "BatchNormalization", "Conv"]
