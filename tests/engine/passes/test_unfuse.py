import itertools

import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, find, fused, normal, ops, prepared, run

MS = "com.microsoft"
X = normal(2, 5, 8)


def standard(model, *feeds):
    """The prepared model, which equals the runtime's own kernels and has none of them left."""
    result = prepared(model, *feeds)
    assert list(result.opset_imports) == [""]
    return result


def layer_names(model):
    return [name for layer in find_layers(model) for name in layer.nodes]


def int32(values):
    return np.array(values, np.int32)


MASKS = {
    "none": ("", [None]),
    "ends": ("int32[m]", [int32([3, 5]), int32([5, 4, 1, 0])]),
    "keys": ("int32[n,u]", [int32([[1, 1, 0, 2, 0], [0, 1, 1, 1, 1]])]),
    "pairs": ("int32[n,t,u]", [int32((normal(2, 5, 5) > 0) | np.eye(5, dtype=bool))]),
}


@pytest.mark.parametrize("options", ["", ", unidirectional = 1", ", scale = 0.3"])
@pytest.mark.parametrize("kind", MASKS)
def test_attention_with_each_kind_of_mask(kind, options):
    declared, masks = MASKS[kind]
    text = f"""(float[n,t,8] x{f", {declared} mask" * bool(declared)}) => (float[n,t,8] y) {{
        [qkv] y = {MS}.Attention<num_heads = 2{options}>(x, w, b{", mask" * bool(declared)}) }}"""
    feeds = [{"x": X} | ({"mask": mask} if declared else {}) for mask in masks]
    model = build(text, w=normal(8, 24) / 3, b=normal(24))
    # A score less 10,000 keeps three decimals, and a row may have no other kind.
    assert layer_names(prepared(model, *feeds, atol=2e-3)) == ["qkv"]


def test_attention_with_a_narrower_value_a_score_bias_and_its_own_fill():
    text = f"""(float[n,t,8] x, int32[n,t] mask, float[1,2,t,t] extra) => (float[n,t,4] y) {{
        y = {MS}.Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 4], mask_filter_value = -2.0>(
            x, w, b, mask, , extra) }}"""
    feed = {"x": X, "mask": MASKS["keys"][1][0], "extra": normal(1, 2, 5, 5)}
    standard(build(text, w=normal(8, 16) / 3, b=normal(16)), feed)


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_with_a_cache(causal):
    text = f"""(float[n,t,8] x, int32[n,u] mask, float[2,n,2,p,4] past)
        => (float[n,t,8] y, float[2,n,2,u,4] present) {{
        y, present = {MS}.Attention<num_heads = 2, unidirectional = {causal}>(
            x, w, b, mask, past) }}"""
    feeds = [
        {
            "x": X[:, :new],
            "mask": int32([np.arange(old + new) != 1, np.ones(old + new)]),
            "past": normal(2, 2, 2, old, 4),
        }
        for old, new in ((0, 5), (3, 1), (3, 2))
    ]
    standard(build(text, w=normal(8, 24) / 3, b=normal(24)), *feeds)


def test_attention_is_fused_again_without_its_weight():
    text = f"""(float[n,t,8] x, int32[n] ends) => (float[n,t,8] y) {{
        y = {MS}.Attention<num_heads = 2>(x, w, b, ends) }}"""
    feeds = [{"x": X, "ends": int32([3, 4])}, {"x": X[:1, :2], "ends": int32([2])}]
    result = fused(build(text, w=normal(8, 24) / 3, b=normal(24)), *feeds)
    assert (find(result, "Attention").domain, ops(result).count("MatMul")) == ("", 1)


def test_multi_head_attention_gives_its_bias_to_the_layers_and_keeps_its_shape():
    text = f"""(float[n,t,8] x) => (float[n,t,8] y) {{
        q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
        [heads] a = {MS}.MultiHeadAttention<num_heads = 2>(q, k, v, b)  y = MatMul(a, wo) }}"""
    weights = {f"w{name}": normal(8, 8, seed=seed) / 3 for seed, name in enumerate("qkvo")}
    result = prepared(build(text, b=normal(24), **weights))
    assert all(weight.bias is not None for weight in find_layers(result)[0].weights)
    node = find(result, "MultiHeadAttention")
    assert (node.name, str(node.outputs[0].shape)) == ("heads", "[n,t,8]")


@pytest.mark.parametrize(
    "inputs",
    [
        "ids, kinds, words, places, segments, g, b, mask",
        "ids, , words, places, , g, b",
        "ids, kinds, words, places, segments, g, b, , order",
    ],
)
def test_embeddings(inputs):
    text = f"""(int32[n,t] ids, int32[n,t] kinds, int32[n,t] mask, int32[1,t] order)
        => (float[n,t,32] y, int32[n] ends, float[n,t,32] sum) {{
        [embed] y, ends, sum = {MS}.EmbedLayerNormalization<epsilon = 0.1>({inputs}) }}"""
    tables = {"words": normal(20, 32), "places": normal(9, 32), "segments": normal(2, 32)}
    feed = {
        "ids": int32([[3, 19, 0], [1, 1, 7]]),
        "kinds": int32([[0, 1, 1], [0, 0, 1]]),
        "mask": int32([[1, 1, 0], [1, 2, 0]]),
        "order": int32([[8, 2, 4]]),
    }
    result = standard(build(text, g=normal(32), b=normal(32, seed=1), **tables), feed)
    assert "embed" in layer_names(result)


@pytest.mark.parametrize(
    "body",
    [
        f"y = {MS}.SkipLayerNormalization(x, r, g)  z = Abs(y)",
        f"y, , , z = {MS}.SkipLayerNormalization<epsilon = 0.5>(x, r, g, b, c)",
        f"y, , , z = {MS}.SkipSimplifiedLayerNormalization<epsilon = 0.5>(x, r, g, c)",
        "y = SimplifiedLayerNormalization<epsilon = 0.5>(r, g)  z = Abs(y)",
        "y = SimplifiedLayerNormalization<axis = 1, epsilon = 0.1>(r, whole)  z = Abs(y)",
        f"y = {MS}.BiasGelu(x, b)  z = {MS}.FastGelu(x, c)",
        f"y = {MS}.FastGelu(x)  z = Abs(y)",
    ],
)
def test_norms_and_activations(body):
    text = f"(float[n,3,8] x) => (float[n,3,8] y, float[n,3,8] z) {{ r = Relu(x)  {body} }}"
    vectors = {name: normal(8, seed=seed) for seed, name in enumerate("gbc")}
    standard(build(text, whole=normal(3, 8), **vectors))


@pytest.mark.parametrize(
    "activation",
    [
        '"Relu"',
        '"Tanh"',
        '"LeakyRelu", activation_params = [0.3]',
        '"Clip", activation_params = [-0.5, 2.0]',
        '"HardSigmoid", activation_params = [0.1, 0.4]',
    ],
)
@pytest.mark.parametrize("inputs", ["x, w", "x, w, b, x"])
def test_fused_conv(activation, inputs):
    text = f"""(float[n,4,5,5] x) => (float[n,4,5,5] y) {{ [conv] y = {MS}.FusedConv<
        pads = [1, 1, 1, 1], group = 2, activation = {activation}>({inputs}) }}"""
    assert layer_names(standard(build(text, w=normal(4, 2, 3, 3), b=normal(4)))) == ["conv"]


@pytest.mark.parametrize("activation", ['"Relu"', '"LeakyRelu", activation_alpha = 0.3'])
def test_fused_gemm(activation):
    text = f"""(float[n,4] x) => (float[n,6] y) {{ [dense] y = {MS}.FusedGemm<
        transB = 1, alpha = 0.5, activation = {activation}>(x, w, b) }}"""
    assert layer_names(standard(build(text, w=normal(6, 4), b=normal(6)))) == ["dense"]


@pytest.mark.parametrize("flags", list(itertools.product((0, 1), repeat=4)), ids=str)
def test_fused_matmul(flags):
    names = ("transA", "transB", "transBatchA", "transBatchB")
    options = ", ".join(f"{name} = {flag}" for name, flag in zip(names, flags, strict=True))
    text = f"""(float[3,3,3,3] x) => (float[3,3,3,3] y) {{
        y = {MS}.FusedMatMul<alpha = 0.5, {options}>(x, w) }}"""
    standard(build(text, w=normal(3, 3, 3, 3, seed=5)))


def test_a_transposed_and_scaled_weight_becomes_a_plain_layer():
    text = f"""(float[n,t,4] x) => (float[n,t,6] y) {{
        y = {MS}.TransposeMatMul<alpha = 0.5, transB = 1>(x, w) }}"""
    assert ops(standard(build(text, w=normal(6, 4)))) == ["MatMul"]


def test_fused_operators_in_a_branch():
    branch = f"() => (float[n,4] r) {{ r = {MS}.FusedMatMul<transB = 1>(x, w) }}"
    text = f"""(float[n,4] x, bool c) => (float[n,4] y) {{
        y = If(c) <then_branch = a {branch}, else_branch = b () => (q) {{ q = Abs(x) }}> }}"""
    standard(build(text, w=normal(4, 4)), {"x": normal(2, 4), "c": np.array(True)})


def classical(text):
    model = build(text)
    model.opset_imports["ai.onnx.ml"] = 1
    return model


COEFFICIENTS = f"coefficients = {normal(12).round(3).astype(str).tolist()}".replace("'", "")


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
@pytest.mark.parametrize(
    ("kind", "labels"), [("int64", "ints = [7, 2, 9]"), ("string", 'strings = ["a", "ü", "c"]')]
)
def test_linear_classifier(context, transform, kind, labels):
    model = classical(f"""(float[n,4] x) => ({kind}[n] label, float[n,3] p) {{
        [fit] label, p = ai.onnx.ml.LinearClassifier<{COEFFICIENTS}, classlabels_{labels},
            intercepts = [0.1, 0.2, -0.3], post_transform = "{transform}">(x) }}""")
    result, feed = prepare(model, [], context), {"x": normal(20, 4)}
    (expected, shares), (found, found_shares) = run(model, feed), run(result, feed)
    assert layer_names(result) == ["fit"]
    assert found.tolist() == expected.tolist()
    np.testing.assert_allclose(found_shares, shares, atol=1e-5)


@pytest.mark.parametrize("intercepts", ["", ", intercepts = [1.0, 2.0, 3.0]"])
def test_linear_regressor(intercepts):
    model = classical(f"""(float[n,4] x) => (float[n,3] y) {{
        y = ai.onnx.ml.LinearRegressor<{COEFFICIENTS}, targets = 3{intercepts}>(x) }}""")
    assert ops(standard(model)) == ["Gemm"]


def test_an_operator_that_cannot_be_expanded_stays_whole_and_the_next_layer_is_found():
    text = f"""(float[n,4] x) => (float[n,4] y) {{
        a = {MS}.FusedGemm<activation = "ScaledTanh", activation_alpha = 1.0,
            activation_beta = 2.0>(x, w, b)  [next] y = MatMul(a, w) }}"""
    result = prepared(build(text, w=normal(4, 4), b=normal(4)))
    assert (ops(result), layer_names(result)) == (["FusedGemm", "MatMul"], ["next"])


def test_a_layer_gives_its_type_to_the_output_of_an_unknown_operator(context):
    text = (
        "(float[n,4] x) => (float[n,4] y) { a = local.Unheard(x)  b = MatMul(a, w)  y = Relu(b) }"
    )
    matmul = find(prepare(build(text, w=normal(4, 4)), [], context), "MatMul")
    assert matmul.inputs[0].dtype == matmul.outputs[0].dtype == ir.DataType.FLOAT
