import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.bitserial.device import BitserialDevice
from quantry.engine.graph.editor import Editor, set_attributes
from quantry.engine.graph.inspect import constant
from quantry.engine.packed.matching import find_packed, neighbours
from quantry.errors import RuntimeRefusal
from tests.engine.binary.networks import Network, on_both, pack, stock


def packed_pair(folder, both_outputs=False):
    net = Network(11, "height", "width")
    first = net.conv(net.two_bits("x"), net.binary(12, 11, 3, 3), name="first")
    second = net.conv(net.op("Sign", first), net.binary(5, 12, 3, 3))
    return pack(net.model(second, *[first] * both_outputs), folder)[0], net.normal(2, 11, 6, 7)


def runs(model):
    return [len(run) for run in neighbours(find_packed(model.graph))]


def test_neighbours_stay_packed_at_any_size(tmp_path):
    model, x = packed_pair(tmp_path)
    assert runs(model) == [2]
    for images in (x, x[:1, :, :1, :3], np.tile(x, (1, 1, 4, 3))):
        on_both(model, tmp_path, images, threads=2)


def test_an_output_between_layers_is_kept(tmp_path):
    model, x = packed_pair(tmp_path, both_outputs=True)
    assert runs(model) == [1, 1] and len(on_both(model, tmp_path, x)) == 2


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((2, 5), {"strides": [3, 2], "pads": [0, 3, 1, 2]}),
        ((2, 4), {"strides": [2, 1], "auto_pad": "SAME_UPPER"}),
        ((2, 4), {"strides": [1, 3], "auto_pad": "SAME_LOWER"}),
        ((1, 1), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((1, 1), {"strides": [2, 2], "auto_pad": "SAME_LOWER"}),
        ((3, 3), {"auto_pad": "VALID"}),
        ((4,), {"strides": [2], "pads": [1, 2]}),
        ((2,), {"auto_pad": "SAME_LOWER"}),
    ],
)
def test_windows(kernel, attributes, tmp_path):
    net = Network(59, *[9, 8][: len(kernel)])
    model = net.model(net.conv(net.op("Sign", "x"), net.binary(6, 59, *kernel), **attributes))
    result, x = pack(model, tmp_path)[0], net.normal(2, *net.shape)
    assert runs(result) == [1]
    np.testing.assert_allclose(on_both(result, tmp_path, x), stock(model, tmp_path, x), atol=1e-4)


def operand(op_type, index, number):
    def change(editor):
        node = next(editor.nodes(op_type))
        editor.set_input(node, index, np.array(number, constant(node.inputs[index]).dtype))

    return change


def attributes(op_type, **changed):
    def change(editor):
        set_attributes(node := next(editor.nodes(op_type)), **changed)
        if "auto_pad" in changed:
            del node.attributes["pads"]

    return change


@pytest.mark.parametrize(
    "change",
    [
        operand("Greater", 1, 2.0),
        operand("Where", 1, 1.25),
        operand("BitShift", 1, range(8)),
        operand("Mul", 1, 2.0),
        attributes("BitShift", direction="RIGHT"),
        attributes("Transpose", perm=[0, 3, 2, 1]),
        attributes("Conv", dilations=[2, 2]),
        attributes("Conv", strides=[6, 7], auto_pad="SAME_UPPER"),
    ],
)
def test_a_changed_layer_runs_as_its_graph_says(change, tmp_path):
    model, x = packed_pair(tmp_path)
    change(Editor(model))
    for node in model.graph:
        node.outputs[0].shape = ir.Shape([None] * 4) if node.outputs[0].is_graph_output() else None
    assert runs(model) == [1]
    on_both(model, tmp_path, x)


def test_spare_bits_in_the_file_count_for_nothing(tmp_path):
    model, x = packed_pair(tmp_path)
    editor = Editor(model)
    for node in editor.nodes("BitShift"):
        stored = node.inputs[0].const_value.numpy().copy()
        stored[..., -1, :] |= 0xF0
        editor.set_input(node, 0, stored)
    assert runs(model) == [2]
    on_both(model, tmp_path, x)


def test_external_weights_may_be_deleted_once_open(tmp_path):
    model, x = packed_pair(tmp_path)
    expected = stock(model, tmp_path, x)
    ir.save(model, path := tmp_path / "model.onnx", external_data="data", size_threshold_bytes=64)
    runner = BitserialDevice().open(path)
    (tmp_path / "data").unlink()
    np.testing.assert_array_equal(runner.run({"x": x}), expected)


def test_a_model_without_packed_layers(tmp_path):
    net = Network(3, 4, 4)
    on_both(net.model(net.conv("x", net.normal(2, 3, 3, 3))), tmp_path, net.normal(1, 3, 4, 4))


def test_refuses_what_is_no_model(tmp_path):
    (path := tmp_path / "model.onnx").write_text("<html>")
    with pytest.raises(RuntimeRefusal):
        BitserialDevice().open(path)
