import numpy as np
import onnx_ir as ir
import onnxruntime as ort
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.emit.requantize import remove_requantizations
from quantry.engine.graph.inspect import constant
from tests.engine.graphs import assert_same, build, find, normal, ops

Q, DQ = "QuantizeLinear", "DequantizeLinear"
GRIDS = {"fine": (0.02, 128), "mid": (0.03, 120), "wide": (0.05, 128), "positive": (0.02, 0)}
CONSTANTS = {f"{name}_s": scale for name, (scale, _) in GRIDS.items()}
CONSTANTS |= {f"{name}_z": np.uint8(zero) for name, (_, zero) in GRIDS.items()}
CONSTANTS |= {"k": normal(4, 6), "i0": [0], "i2": [2], "shape": [6, 4], "top": 6.0, "low": 1.0}
CODES = {"x": np.random.default_rng(0).integers(0, 256, (4, 6)).astype(np.uint8)}


def q(result, value, grid):
    return f"{result} = {Q}({value}, {grid}_s, {grid}_z) "


def dq(result, value, grid):
    return f"{result} = {DQ}({value}, {grid}_s, {grid}_z) "


def rescale(result, value, old, new):
    return dq(f"{result}_real", value, old) + q(result, f"{result}_real", new)


def cleaned(body, steps=0, **constants):
    """The result may be `steps` codes away, where a rounding was skipped."""
    model = build(f"(uint8[4,6] x) => (uint8[a,b] y) {{ {body} }}", 21, **CONSTANTS, **constants)
    result = model.clone()
    remove_requantizations(result)
    assert_same(model, result, CODES, atol=steps)
    return result


def test_equal_parameters_vanish():
    assert ops(cleaned(rescale("a", "x", "fine", "fine") + "y = Max(a, a)")) == ["Max"]


@pytest.mark.parametrize(("axis", "expected"), [(0, ["Identity"]), (1, [DQ, Q])])
def test_parameters_for_each_channel_are_equal_only_on_the_same_axis(axis, expected):
    text = f"""(int8[3,3] x) => (int8[3,3] y) {{
        a = {DQ}<axis = 0>(x, s, z)  y = {Q}<axis = {axis}>(a, t, z) }}"""
    model = build(text, s=[1.0, 2.0, 3.0], t=[1.0, 2.0, 3.0], z=np.zeros(3, np.int8))
    remove_requantizations(model)
    assert ops(model) == expected


def test_two_in_a_row_become_one():
    body = rescale("a", "x", "fine", "mid") + rescale("y", "a", "mid", "wide")
    assert ops(cleaned(body, steps=1)) == [DQ, Q]


def test_a_rescale_that_clips_stays():
    body = rescale("a", "x", "wide", "positive") + rescale("y", "a", "positive", "wide")
    assert ops(cleaned(body)) == [DQ, Q, DQ, Q]


def test_absorbed_by_the_arithmetic_that_produces_it():
    body = dq("a", "x", "fine") + "b = Add(a, a) " + q("c", "b", "wide")
    assert ops(cleaned(body + rescale("y", "c", "wide", "mid"), steps=1)) == [DQ, "Add", Q]


def test_absorbed_by_the_arithmetic_that_consumes_it_which_still_fuses(tmp_path):
    body = rescale("a", "x", "fine", "mid") + dq("b", "a", "mid") + dq("c", "x", "wide")
    result = cleaned(body + "d = Add(b, c) " + q("y", "d", "wide"), steps=1)
    assert ops(result) == [DQ, DQ, "Add", Q]
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    CpuSession.of(result, tmp_path, options)
    assert ops(ir.load(tmp_path / "optimised.onnx")) == ["QLinearAdd"]


def test_a_layer_with_an_integer_bias_keeps_its_input_scale():
    body = rescale("a", "x", "fine", "mid") + dq("b", "a", "mid") + dq("w", "codes", "fine")
    body += f"bias = {DQ}(sums, both) d = Gemm(b, w, bias) " + q("y", "d", "wide")
    constants = {"codes": np.eye(6, dtype=np.uint8), "sums": np.ones(6, np.int32), "both": 6e-4}
    assert ops(cleaned(body, **constants)).count(Q) == 2


MOVES = ["Slice({}, i0, i2)", "Reshape({}, shape)", "Transpose<perm = [1, 0]>({})"]


@pytest.mark.parametrize("move", MOVES)
def test_sinks_below_a_move_of_integers(move):
    result = cleaned(rescale("a", "x", "fine", "mid") + f"[move] y = {move.format('a')}")
    assert [node.op_type for node in result.graph][1:] == [DQ, Q]
    assert result.graph[0].name == "move"


@pytest.mark.parametrize("move", MOVES)
def test_sinks_below_a_move_between_dq_and_q_and_meets_the_next(move):
    body = rescale("a", "x", "fine", "mid") + dq("b", "a", "mid") + f"c = {move.format('b')} "
    result = cleaned(body + q("d", "c", "mid") + rescale("y", "d", "mid", "fine"), steps=1)
    assert [ops(result)[0], *ops(result)[2:]] == [DQ, Q]
    assert {constant(n.inputs[1]).item() for n in result.graph[::2]} == {np.float32(0.02).item()}


def test_quantizing_a_constant_is_folded():
    result = cleaned(q("a", "k", "mid") + rescale("b", "a", "mid", "fine") + "y = Max(x, b)")
    assert ops(result) == ["Max"]


@pytest.mark.parametrize(("layout", "shape"), [("axis = 0", (4,)), ("block_size = 4", (4, 2))])
def test_constants_fold_by_channel_and_by_block(layout, shape):
    body = f"a = {Q}<{layout}>(k, s, z) b = Cast<to = 2>(a) y = Max(x, b)"
    result = cleaned(body, s=np.abs(normal(*shape)) / 50, z=np.full(shape, 99, np.uint8))
    assert ops(result) == ["Cast", "Max"]


@pytest.mark.parametrize(
    ("clamp", "before", "after", "stays"),
    [
        ("Relu(a)", "fine", "positive", False),
        ("Relu(a)", "positive", "fine", False),
        ("Relu(a)", "fine", "mid", True),
        ('Clip(a, "", top)', "wide", "positive", False),
        ("Clip(a, low, top)", "wide", "positive", True),
    ],
)
def test_a_clamp_that_the_range_implies_vanishes(clamp, before, after, stays):
    result = cleaned(dq("a", "x", before) + f"b = {clamp} " + q("y", "b", after))
    assert len(result.graph) == 2 + stays


def test_reaches_into_branches():
    branches = (f"g{n} () => (uint8[4,6] {n}) {{ {rescale(n, 'x', 'mid', 'mid')} }}" for n in "pr")
    result = cleaned("y = If(yes) <then_branch = {}, else_branch = {}>".format(*branches), yes=True)
    assert [node.op_type for node in find(result, "If").attributes["then_branch"].value] == [
        "Identity"
    ]
