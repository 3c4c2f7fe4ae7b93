import numpy as np
import pytest

from quantry.engine.packed.matching import find_packed, neighbours
from tests.engine.binary.networks import Network, on_both, pack, stock

ZERO = np.uint8(0)


def qdq(net, x, scale, zero=ZERO, between=lambda codes: codes, **axis):
    codes = between(net.op("QuantizeLinear", x, scale, zero, **axis))
    return net.op("DequantizeLinear", codes, scale, zero, **axis)


def straight_through(net, x, rounded):
    return net.op("Add", x, net.op("Sub", rounded, x))


def scaled(net, x, step, low=0, high=3):
    return net.op("Mul", net.op("Clip", net.op("Round", net.op("Div", x, step)), low, high), step)


def second_half(net, x):
    half = net.op("Split", x, axis=2, num_outputs=2)
    net.nodes[-1].output.insert(0, "unused")
    return half


def dorefa(net, x):
    return net.op("Div", net.op("Round", net.op("Mul", net.op("Clip", x, 0, 1), 3)), 3)


ONE_BIT = {
    "sign": lambda n, x: n.op("Sign", x),
    "scaled sign": lambda n, x: n.op("Mul", n.op("Sign", n.op("Sub", x, 0.3)), 0.7),
    "straight through": lambda n, x: straight_through(n, x, n.op("Sign", x)),
    "hard tanh": lambda n, x: straight_through(n, n.op("Clip", x, -1, 1), n.op("Sign", x)),
    "where": lambda n, x: n.op("Where", n.op("GreaterOrEqual", x, 0), 1, -1),
    "where less": lambda n, x: n.op("Where", n.op("Less", x, 0), -1, 1),
    "double sign": lambda n, x: n.op("Sign", n.op("Add", n.op("Sign", x), 0.1)),
    "zero or one": lambda n, x: n.op("Cast", n.op("Greater", x, 0.5), to=1),
    "by channel": lambda n, x: n.op("Where", n.op("Greater", x, n.normal(11, 1, 1)), 1, -1),
    "shifted by channel": lambda n, x: n.op("Sign", n.op("Sub", x, n.normal(11, 1, 1))),
    "split": lambda n, x: second_half(n, n.op("Sign", x)),
    "falling": lambda n, x: n.op("Sign", n.op("Neg", x)),
    "pooled": lambda n, x: n.op("MaxPool", n.op("Sign", x), kernel_shape=[2, 2]),
    "padded": lambda n, x: n.op("Pad", n.op("Sign", x), np.array([0, 0, 1, 1] * 2), -1),
}
TWO_BITS = {
    "clip round": Network.two_bits,
    "round clip": lambda n, x: n.op("Clip", n.op("Round", x), 0, 3),
    "with a step": lambda n, x: scaled(n, n.op("Relu", x), 0.37),
    "signed": lambda n, x: scaled(n, x, 0.5, -2, 1),
    "ternary": lambda n, x: scaled(n, x, 1, -1, 1),
    "dorefa": dorefa,
    "symmetric": lambda n, x: n.op("Sub", n.op("Mul", dorefa(n, x), 2), 1),
    "floor": lambda n, x: n.op("Floor", n.op("Add", n.op("Clip", x, 0, 3), 0.5)),
    "straight through": lambda n, x: straight_through(n, x, n.two_bits(x)),
    "clip qdq": lambda n, x: qdq(n, n.op("Clip", x, 0, 1.5), 0.5),
    "qdq clip": lambda n, x: n.op("Clip", qdq(n, x, 0.5), 0, 1.5),
    "q clip dq": lambda n, x: qdq(
        n, x, 0.5, np.uint8(1), lambda codes: n.op("Clip", codes, ZERO, np.uint8(3))
    ),
}


def one_layer(quantizer, weights=Network.binary):
    net = Network(11, 6, 7)
    y = net.op("Conv", quantizer(net, "x"), weights(net, 5, 11, 3, 3), name="layer", pads=[1] * 4)
    return net.model(y), 1.5 * net.normal(2, 11, 6, 7)


def check_lossless(model, folder, x, forms, **options):
    result, packed, _ = pack(model, folder, x, **options)
    assert [row.form for row in packed.layers.values()] == forms
    assert {row.parameters["lossless"] for row in packed.layers.values()} == {"yes"}
    assert len(find_packed(result.graph)) == len(forms)
    for ours, theirs in zip(on_both(result, folder, x), stock(model, folder, x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    return result


@pytest.mark.parametrize("spelling", ONE_BIT)
def test_one_bit_spellings(spelling, tmp_path):
    model, x = one_layer(ONE_BIT[spelling])
    check_lossless(model, tmp_path, x, ["a1w1"])


@pytest.mark.parametrize("spelling", TWO_BITS)
def test_two_bit_spellings_with_their_ties(spelling, tmp_path):
    model, x = one_layer(TWO_BITS[spelling])
    x[0] = np.round(x[0] * 4) / 4
    check_lossless(model, tmp_path, x, ["a2w1"])


def test_two_bit_integers(tmp_path):
    net = Network(8, 4, 4, opset=25)
    codes = net.op("QuantizeLinear", "x", 0.5, output_dtype=25)
    model = net.model(net.conv(net.op("DequantizeLinear", codes, 0.5), net.binary(4, 8, 3, 3)))
    check_lossless(model, tmp_path, net.normal(2, 8, 4, 4), ["a2w1"])


def test_round_goes_to_even(tmp_path):
    net = Network(1)
    model = net.model(net.op("MatMul", net.two_bits("x"), np.ones((1, 1), "f")))
    x = np.array([[0.5], [np.nextafter(np.float32(0.5), 1)], [1.5], [2.5], [2.51]], "f")
    (y,) = on_both(pack(model, tmp_path)[0], tmp_path, x)
    assert y.ravel().tolist() == [0, 1, 2, 2, 3]


def test_where_keeps_zero_on_its_own_side(tmp_path):
    model, x = one_layer(ONE_BIT["where"])
    x[:, ::2] = 0
    check_lossless(model, tmp_path, x, ["a1w1"])


def behind_sign(net, *shape):
    return net.op("Mul", net.op("Sign", net.normal(*shape)), net.normal(shape[0], 1, 1, 1))


def behind_estimator(net, *shape):
    latent = net.normal(*shape)
    return straight_through(net, latent, net.op("Sign", latent))


def behind_qdq(net, *shape):
    weights = net.binary(*shape)
    return qdq(net, weights, np.abs(weights[:, 0, 0, 0]), np.zeros(shape[0], np.int8), axis=0)


@pytest.mark.parametrize("weights", [behind_sign, behind_estimator, behind_qdq])
def test_weight_spellings(weights, tmp_path):
    model, x = one_layer(ONE_BIT["sign"], weights)
    check_lossless(model, tmp_path, x, ["a1w1"])


@pytest.mark.parametrize(
    ("scheme", "form", "lossless"),
    [("a1w1", "a1w1", "no"), ("a2w1", "a2w1", "yes"), ("auto", "a2w1", "yes")],
)
def test_exact_zeros_are_counted(scheme, form, lossless, tmp_path):
    model, x = one_layer(ONE_BIT["sign"])
    x[1, 3, 2] = 0
    result, packed, warnings = pack(model, tmp_path, x, scheme)
    (row,) = packed.layers.values()
    assert (row.form, row.parameters["lossless"]) == (form, lossless)
    assert row.parameters["exact_zeros"] == 7
    assert [notice.code for notice in warnings] == ["exact_zeros"]
    read_as = x if lossless == "yes" else np.where(x == 0, np.float32(-1), x)
    expected = stock(model, tmp_path, read_as)
    np.testing.assert_allclose(on_both(result, tmp_path, x), expected, atol=1e-4)


def test_a_weight_of_zero_is_packed_only_on_request(tmp_path):
    def weights(net, *shape):
        array = net.binary(*shape)
        array[0, 0, 0, 0] = array[1] = 0
        return array

    model, x = one_layer(ONE_BIT["sign"], weights)
    assert "exactly 0" in pack(model, tmp_path, x)[1].reasons["layer"]
    _, packed, warnings = pack(model, tmp_path, x, "a1w1")
    assert packed.layers["layer"].parameters["zero_weights"] == 1
    assert warnings[0].code == "exact_zeros"


def test_a_whole_network(tmp_path):
    net = Network(3, 8, 8)

    def normalised(x, count):
        gain, shift, mean = net.normal(3, count)
        return net.op("BatchNormalization", x, gain, shift, mean / 4, np.ones(count, "f"))

    y = normalised(net.conv(net.op("Sign", "x"), net.binary(70, 3, 3, 3)), 70)
    y = net.op("Relu", net.conv(net.op("Sign", y), net.binary(20, 70, 3, 3)))
    skipped = net.conv(net.two_bits(y), net.binary(20, 20, 1, 1))
    y = net.op("Add", skipped, net.conv(net.op("Sign", skipped), net.binary(20, 20, 3, 3)))
    y = normalised(net.op("MaxPool", y, kernel_shape=[2, 2], strides=[2, 2]), 20)
    y = net.op("Flatten", net.op("Sign", y))
    y = net.op("Gemm", y, net.binary(33, 320), net.normal(33), transB=1, alpha=0.5)
    y = net.op("Add", net.op("MatMul", net.op("Sign", y), net.binary(10, 33).T), net.normal(10))
    forms = ["a1w1", "a1w1", "a2w1", "a1w1", "a1w1", "a1w1"]
    result = check_lossless(net.model(y), tmp_path, net.normal(3, 3, 8, 8), forms)
    assert [len(run) for run in neighbours(find_packed(result.graph))] == [3, 1, 2]


def test_needs_no_samples(tmp_path):
    model, _ = one_layer(ONE_BIT["sign"])
    (row,) = pack(model, tmp_path)[1].layers.values()
    assert row.form == "a1w1" and "exact_zeros" not in row.parameters


@pytest.mark.parametrize(
    "quantizer",
    [
        lambda n, x: n.op("Relu", x),
        lambda n, x: n.op("Round", x),
        lambda n, x: scaled(n, x, 1, 0, 4),
        lambda n, x: qdq(n, x, 0.1),
        lambda n, x: n.op("Mul", n.two_bits(x), n.two_bits(x)),
        lambda n, x: n.op("Add", n.op("Sign", x), n.op("Mul", x, 0.01)),
        lambda n, x: n.op("Mul", n.op("Sign", x), n.op("Abs", x)),
        lambda n, x: n.op("AveragePool", n.op("Sign", x), kernel_shape=[2, 2]),
        lambda n, x: n.op("Pad", n.op("Sign", x), np.array([0, 0, 1, 1] * 2), 0.5),
    ],
)
def test_other_inputs_are_left_alone_under_auto(quantizer, tmp_path):
    model, x = one_layer(quantizer)
    assert not pack(model, tmp_path, x)[1].layers


def test_float_weights_are_left_alone_under_auto(tmp_path):
    model, x = one_layer(ONE_BIT["sign"], Network.normal)
    packed = pack(model, tmp_path, x)[1]
    assert not packed.layers and not packed.reasons


def test_float_layers_before_trained_ones_are_to_stay_exact(tmp_path):
    net = Network(8, 4, 4)
    y = net.conv("x", net.normal(8, 8, 3, 3), name="stem")
    y = net.conv(net.op("Sign", y), net.binary(8, 8, 3, 3))
    model = net.model(net.conv(y, net.normal(8, 8, 1, 1)))
    packed = pack(model, tmp_path)[1]
    assert packed.upstream == list(packed.reasons) == ["stem"]
    assert not pack(model, tmp_path, ruled=True)[1].upstream
