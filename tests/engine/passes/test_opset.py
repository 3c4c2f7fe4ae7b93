import numpy as np
import onnx_ir as ir
import pytest

from quantry.engine.graph.editor import Editor
from quantry.engine.passes.opset import raise_opset
from tests.engine.graphs import assert_same, build, normal

CONSTANTS = {
    "up": [1.0, 1.0, 2.0, 1.5],
    "down": [1.0, 1.0, 0.6, 0.6],
    "none": np.zeros(0),
    "size": [2, 4, 9, 7],
    "grid": normal(2, 3, 3, 2) / 2,
    "boxes": [[0.0, 0.0, 3.0, 4.0]],
    "first": [0],
    "where": np.zeros((1, 1, 1, 1), np.int64),
    "what": normal(1, 1, 1, 1),
    "one": [1],
    "start": [0],
}
TF_MODE = '<coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">'


def opset_reached(model, version):
    raise_opset(Editor(model), version)
    return model.opset_imports[""]


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, up)'),
        (9, "y = Slice<starts = [1], ends = [3], axes = [2]>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (9, "y = Scatter(x, where, what)"),
        (10, "y = Resize(x, up)"),
        (10, "y = Resize(x, down)"),
        (10, "y = Clip<max = 0.5>(x)"),
        (10, "y = Pad<pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0>(x)"),
        (10, "y = Dropout<ratio = 0.3>(x)"),
        (11, "y = Resize(x, none, none, size)"),
        (11, f"y = Resize{TF_MODE}(x, none, up)"),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = 3>(x)"),
        (
            11,
            "a = ReduceSum<axes = [1]>(x) b = Squeeze<axes = [1]>(a) y = Unsqueeze<axes = [0]>(b)",
        ),
        (11, "y, z = Split<axis = 1, split = [1, 3]>(x)"),
        (13, "y, z = Split<axis = 1>(x)"),
        (13, "y = RoiAlign<output_height = 2, output_width = 2>(x, boxes, first)"),
        (17, "a = ReduceMax<axes = [1, 2]>(x) y = ReduceMean(a)"),
        (17, "s = Constant<value = int64[1] {3}>() a = Slice(x, start, one, s) y = DFT(a)"),
        (17, 'y = GridSample<mode = "bicubic">(x, grid)'),
    ],
)
def test_operators_that_changed_keep_their_meaning(opset, body):
    used = {name: value for name, value in CONSTANTS.items() if f" {name}" in body}
    model = build(f"(float[2,4,5,5] x) => (float[a,b,c,d] y) {{ {body} }}", opset, **used)
    raised = model.clone()
    assert opset_reached(raised, 21) == 21
    assert_same(model, raised)


def test_group_norm_gets_a_scale_for_each_channel():
    text = (
        "(float[2,4,3] x) => (float[2,4,3] y) { y = GroupNormalization<num_groups = 2>(x, g, g) }"
    )
    model = build(text, 18, g=[0.5, 2.0])
    raised = model.clone()
    assert opset_reached(raised, 21) == 21
    assert_same(model, raised)


def test_stops_before_a_change_that_it_cannot_make_and_never_goes_down():
    mode = '<coordinate_transformation_mode = "tf_half_pixel_for_nn", mode = "linear">'
    text = f"(float[1,1,2,2] x) => (float[1,1,4,3] y) {{ y = Resize{mode}(x, none, up) }}"
    model = build(text, 11, none=CONSTANTS["none"], up=CONSTANTS["up"])
    assert opset_reached(model, 21) == 12
    assert opset_reached(model, 11) == 12
    assert ir.to_proto(model).opset_import[0].version == 12
