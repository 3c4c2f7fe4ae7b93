import numpy as np
import onnx_ir as ir
import pytest

import quantry
from quantry.engine.algorithms.binarisation import fitting as fitting
from quantry.engine.calibration.observe import observe, quantizable_tensors
from quantry.engine.context import Context
from quantry.engine.packed.matching import find_packed, neighbours
from quantry.errors import InputError
from tests.engine.binary.networks import Network, on_both, pack, samples_of, stock


def chain(depth, channels=16, weights=Network.normal, before=lambda net, y: net.op("Relu", y)):
    net, y = Network(channels, 8, 8), "x"
    for n in range(depth):
        y = net.conv(before(net, y), weights(net, channels, channels, 3, 3), name=f"layer{n}")
    return net.model(y), net.normal(32, channels, 8, 8)


def sqnr_db(expected, found):
    return 10 * np.log10(np.square(expected).sum() / np.square(np.subtract(expected, found)).sum())


@pytest.mark.parametrize("scheme", ["a1w1", "a2w1"])
def test_first_and_last_layers_stay_wider(scheme, tmp_path):
    model, x = chain(4)
    result, packed, _ = pack(model, tmp_path, x, scheme)
    assert [(name, row.form) for name, row in packed.layers.items()] == [
        (f"layer{n}", scheme) for n in (1, 2)
    ]
    assert list(packed.reasons) == ["layer0", "layer3"]
    assert [len(run) for run in neighbours(find_packed(result.graph))] == [2]
    on_both(result, tmp_path, x)


@pytest.mark.parametrize(("scheme", "floor"), [("a1w1", 3.5), ("a2w1", 4.7)])
@pytest.mark.parametrize("source", ["samples", "profile"])
def test_error_and_bias(scheme, floor, source, tmp_path):
    model, x = chain(1)
    given = {"x": x}
    if source == "profile":
        names, context = quantizable_tensors(model), Context(tmp_path)
        given = {"profile": observe(model, names, samples_of(x), context, lambda _: None)}
    result, packed, _ = pack(model, tmp_path, scheme=scheme, ruled=True, **given)
    (expected,), (found,) = stock(model, tmp_path, x), on_both(result, tmp_path, x)
    assert sqnr_db(expected, found) > floor
    assert np.abs((expected - found).mean(axis=(0, 2, 3))).max() < 0.12 * expected.std()
    if source == "samples":
        signal = np.square(expected).sum(axis=1).mean()
        predicted = 10 * np.log10(signal / packed.layers["layer0"].noise)
        assert predicted == pytest.approx(sqnr_db(expected, found), abs=0.2)


@pytest.mark.parametrize(("bits", "gap", "error"), [(1, 1.596, 0.3634), (2, 0.9957, 0.1188)])
def test_levels_for_a_normal_input_are_the_known_optimum(bits, gap, error):
    values = np.linspace(-6, 6, 4001)
    density = np.exp(-(values**2) / 2)
    distribution = fitting.ValueDistribution(values, density / density.sum())
    best = fitting.best_quantizer(ir.Value(), distribution, bits)
    assert best.unit * best.levels.step == pytest.approx(gap, rel=0.01)
    assert distribution.shares @ distribution.error(best) ** 2 == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize(
    ("scheme", "values"), [("a2w1", [0, 1, 2, 3]), ("a2w1", [-1, 0, 1]), ("a1w1", [-0.5, 0.5])]
)
def test_binary_weights_on_data_that_is_quantized_already(scheme, values, tmp_path):
    model, x = chain(1, weights=Network.binary, before=lambda _, y: y)
    assert "First and last" in pack(model, tmp_path, x, scheme)[1].reasons["layer0"]
    x = np.random.default_rng(0).choice(np.float32(values), x.shape)
    result, packed, _ = pack(model, tmp_path, x, scheme)
    assert packed.layers["layer0"].parameters["lossless"] == "yes"
    np.testing.assert_allclose(on_both(result, tmp_path, x), stock(model, tmp_path, x), atol=1e-4)


@pytest.mark.parametrize("fill", [0, 2.5, np.nan])
def test_an_input_that_never_varies(fill, tmp_path):
    model, x = chain(1)
    result, packed, _ = pack(model, tmp_path, np.full_like(x, fill), "a2w1", ruled=True)
    assert packed.layers and np.isfinite(on_both(result, tmp_path, x)).all()


def test_two_trained_bits_are_solved_again_for_one(tmp_path):
    model, x = chain(1, weights=Network.binary, before=Network.two_bits)
    (row,) = pack(model, tmp_path, x, "a1w1")[1].layers.values()
    assert (row.form, row.parameters["lossless"]) == ("a1w1", "no")


@pytest.mark.parametrize(
    ("op_type", "shape", "attributes", "word"),
    [
        ("Conv", (8, 4, 3, 3), {"group": 2}, "groups"),
        ("Conv", (8, 8, 3, 3), {"dilations": [2, 2]}, "dilation"),
        ("Conv", (8, 8, 3, 3, 3), {}, "axes"),
        ("Conv", (8, 8, 1, 1), {"strides": [3, 3], "auto_pad": "SAME_UPPER"}, "disagree"),
        ("ConvTranspose", (8, 8, 3, 3), {}, "ConvTranspose"),
    ],
)
def test_other_shapes_say_why(op_type, shape, attributes, word, tmp_path):
    net = Network(8, *[6] * (len(shape) - 2))
    y = net.op(op_type, net.op("Sign", "x"), net.binary(*shape), name="layer", **attributes)
    packed = pack(net.model(y), tmp_path, scheme="a1w1", ruled=True)[1]
    assert not packed.layers and word in packed.reasons["layer"]


def test_a_float_network_needs_data(tmp_path):
    with pytest.raises(InputError, match="not trained"):
        pack(chain(3)[0], tmp_path, scheme="a2w1")


def quantize(model, x, folder, **recipe):
    ir.save(model, folder / "float.onnx")
    np.save(folder / "x.npy", x)
    paths = folder / "float.onnx", folder / "packed.onnx"
    return quantry.quantize(*paths, data=folder / "x.npy", recipe=recipe)


def test_a_float_network_misses_its_budget_and_says_so(tmp_path):
    rules = [{"name": "layer3", "scheme": "a1w1"}]
    report = quantize(*chain(4), tmp_path, scheme="a2w1", rules=rules)
    rows = {row.name: row for row in report.layers}
    assert [rows[f"layer{n}"].form for n in (1, 2, 3)] == ["a2w1", "a2w1", "a1w1"]
    assert "First and last" in rows["layer0"].reason
    assert (report.verdict, report.device.name) == ("failed", "bitserial")


@pytest.mark.parametrize("scheme", ["auto", "a2w1"])
def test_six_layers_of_64_channels_are_25_times_smaller(scheme, tmp_path):
    model, x = chain(6, 64, Network.binary, Network.two_bits)
    report = quantize(model, x, tmp_path, scheme=scheme)
    assert (report.verdict, report.kernels.verdict) == ("passed", "passed")
    assert report.size.ratio > 25
    session = quantry.Session(tmp_path / "packed.onnx", device="bitserial")
    assert sqnr_db(stock(model, tmp_path, x), session.run({"x": x})) > 25


def test_six_float_layers_packed_by_rule_are_25_times_smaller(tmp_path):
    report = quantize(
        *chain(6, 64), tmp_path, scheme="int8", rules=[{"op": "Conv", "scheme": "a2w1"}]
    )
    assert report.kernels.verdict == "passed" and report.size.ratio > 25


@pytest.mark.parametrize("scheme", ["fp16", "int8-static", "w4"])
def test_a_rule_packs_one_layer_among_others(scheme, tmp_path):
    report = quantize(
        *chain(3), tmp_path, scheme=scheme, rules=[{"name": "layer1", "scheme": "a2w1"}]
    )
    assert len(find_packed(ir.load(tmp_path / "packed.onnx").graph)) == 1
    assert report.kernels.verdict == "passed"
