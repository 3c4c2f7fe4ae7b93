import numpy as np

from quantry.engine.graph.inspect import constant
from quantry.engine.graph.layer_finding import is_float, operator_of
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.plan.placement import Group
from quantry.engine.plan.propagation import propagate
from tests.engine.graphs import LOWEST, build, normal
from tests.engine.runs import draws, quantize, weight


def sites(text, own, **constants):
    """Every node is integer, and tensor `t` by itself has scale and zero point `own[t]`."""
    model = build(text, **constants)
    infer_shapes(model)
    groups = []
    for node in model.graph:
        operator = operator_of(node)
        data = operator.data or range(len(node.inputs))
        inputs = {i: v for i, v in enumerate(node.inputs) if i in data and is_float(v)}
        groups.append(Group(node, operator, inputs, dict(enumerate(node.outputs))))
    found = propagate(groups, lambda value, _: QuantParams(own[value.name], own[value.name]))
    return {
        name: [params.scale for params in (*site.inputs.values(), *site.outputs.values())]
        for name, site in found.items()
    }


def test_a_chain_of_concats_ends_at_the_last_ones_parameters():
    text = """(float[2] x) => (float[6] z) {
        [first] y = Concat <axis = 0> (x, c)
        [second] z = Concat <axis = 0> (y, d)
    }"""
    found = sites(text, {"x": 1, "y": 2, "z": 3}, c=normal(2), d=normal(2))
    assert found == {"first": [3, 3, 3], "second": [3, 3, 3]}


CONV_RESHAPE = "[conv] c = Conv (x, w) [move] y = Reshape (c, flat)"


def conv_reshape(outputs):
    text = f"(float[1, 2, 2, 2] x) => ({outputs}) {{ {CONV_RESHAPE} }}"
    return sites(text, {"x": 1, "c": 2, "y": 3}, w=normal(2, 2, 1, 1), flat=[-1])


def test_a_conv_and_the_reshape_after_it_end_with_one_grid():
    found = conv_reshape("float[8] y")
    assert found["conv"][1] == found["move"][0] == found["move"][1]


def test_a_conv_takes_the_parameters_that_its_reshape_was_handed():
    text = (
        f"(float[1, 2, 2, 2] x) => (float[10] z) {{ {CONV_RESHAPE} z = Concat <axis = 0> (y, k) }}"
    )
    own = {"x": 1, "c": 2, "y": 3, "z": 4}
    found = sites(text, own, w=normal(2, 2, 1, 1), flat=[-1], k=normal(2))
    assert (found["conv"], found["move"]) == ([1, 4], [4, 4])

    found = sites(
        text.replace("z)", "z, float[1, 2, 2, 2] c)", 1),
        own,
        w=normal(2, 2, 1, 1),
        flat=[-1],
        k=normal(2),
    )
    assert (found["conv"], found["move"]) == ([1, 2], [2, 4])


def test_a_conv_whose_output_is_also_the_graphs_keeps_its_own():
    assert conv_reshape("float[8] y, float[1, 2, 2, 2] c")["conv"] == [1, 2]


def test_an_input_with_another_reader_keeps_its_own():
    text = """(float[2] a, float[2] b) => (float[4] y, float[2] s) {
        [join] y = Concat <axis = 0> (a, b)
        [other] s = Sigmoid (a)
    }"""
    assert sites(text, {"a": 1, "b": 2, "y": 3, "s": 4}) == {"join": [1, 3, 3], "other": [1, 4]}


def test_parameters_go_forward_through_operators_that_move_values():
    text = """(float[1, 2, 4] x) => (float[2, 1] y, float[2, 1] z) {
        [a] a = MaxPool <kernel_shape = [2]> (x)
        [b] b = Gather <axis = 0> (a, zero)
        [c] c = Slice (b, start, end, axis)
        [d] d = Transpose (c)
        [e] y, z = Split <axis = 1> (d)
    }"""
    found = sites(text, {"x": 7}, zero=0, start=[0], end=[2], axis=[1])
    assert {scale for scales in found.values() for scale in scales} == {7}


def test_pad_hands_its_parameters_back_unless_it_pads_with_the_lowest_float():
    text = "(float[2] x) => (float[4] y) { [pad] y = Pad (x, pads, value) }"
    assert sites(text, {"x": 1, "y": 2}, pads=[1, 1], value=5.0) == {"pad": [2, 2, 2]}
    assert sites(text, {"x": 1, "y": 2}, pads=[1, 1], value=LOWEST) == {"pad": [1, 1, 1]}


def test_one_hot_values_take_the_outputs_parameters():
    text = "(int64[2] x) => (float[2, 3] y) { [hot] y = OneHot (x, depth, values) }"
    assert sites(text, {"y": 2}, depth=3, values=[0.0, 1.0]) == {"hot": [2, 2]}


def test_the_lowest_float_is_clipped_to_the_grid(tmp_path):
    model = build(
        """(float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y) {
            a = Conv (x, w)
            p = Pad (a, pads, lowest)
            m = MaxPool <kernel_shape = [3, 3]> (p)
            y = Conv (m, w)
        }""",
        w=weight(8, 8, 1, 1),
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
        lowest=LOWEST,
    )
    result = quantize(tmp_path, model, draws(1, 8, 6, 6), scheme="int8-static")
    assert constant(result.nodes("Pad")[0].inputs[2].producer().inputs[0]) == 0
    assert result.sqnr(draws(1, 8, 6, 6, seed=1)) > 30


def joined(factor):
    return build(
        """(float[1, 8, 4, 4] x) => (float[1, 8, 4, 4] y, float[1, 2, 4, 4] same) {
            a = Conv (x, w1)
            b = Conv (x, w2)
            [join] j = Concat <axis = 1> (a, b, k)
            y = Conv (j, w3)
            part = Slice (x, start, end, axis)
            same = Max (k, part)
        }""",
        w1=weight(4, 8, 1, 1) * factor,
        w2=weight(4, 8, 1, 1, seed=1),
        w3=weight(8, 10, 1, 1),
        k=normal(1, 2, 4, 4),
        start=[0],
        end=[2],
        axis=[1],
    )


def test_a_constant_is_copied_for_the_concat_and_its_other_reader_is_untouched(tmp_path):
    result = quantize(tmp_path, joined(1), draws(1, 8, 4, 4), scheme="int8-static")
    (concat,) = result.nodes("Concat")
    ends = [value.producer() for value in concat.inputs] + list(concat.successors())
    assert len({tuple(constant(v).item() for v in node.inputs[1:]) for node in ends}) == 1
    golden, got = result.outputs(draws(1, 8, 4, 4, count=2))
    np.testing.assert_array_equal(golden[1], got[1])


def test_a_range_is_not_shared_where_that_would_wipe_out_an_operand(tmp_path):
    layer = quantize(tmp_path, joined(640), draws(1, 8, 4, 4), scheme="int8-static").layer("join")
    assert layer.form == "float"
    assert "wipe out" in layer.reason
