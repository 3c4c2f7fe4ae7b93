import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.engine.conformance.generator import random_graph
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.conformance.render import render
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.jobs.partition import partition
from quantry.errors import InputError
from tests.engine.partitions.graphs import parsed

X = {"x": np.array([[1, -2], [3, -4]], np.float32)}


def saved(model, tmp_path, **options):
    ir.save(model, tmp_path / "model.onnx", **options)
    return tmp_path / "model.onnx"


def assert_chain_equals_whole(path, ops, feed, **options):
    expected = CpuSession(path)
    folder = path.parent / "parts"
    report = partition(path, folder, ops=ops, runnable=True, **options)
    assert sorted(report.files()) == sorted(file.name for file in folder.iterdir())
    values = dict(feed)
    for part in report.parts:
        onnx.checker.check_model(folder / part.file)
        results = CpuSession(folder / part.file).run({name: values[name] for name in part.inputs})
        values.update(zip(part.outputs, results, strict=True))
    for name, result in zip(expected.output_names, expected.run(feed), strict=True):
        np.testing.assert_allclose(values[name], result, atol=1e-5)
    return report


@pytest.mark.parametrize("seed", range(6))
def test_the_parts_of_a_random_graph_chain_to_its_result(seed, tmp_path):
    model, feed = render(random_graph(seed, 40), "float32")
    ops = np.random.default_rng(seed).choice(list(MAKERS), 20, replace=False).tolist()
    report = assert_chain_equals_whole(saved(model, tmp_path), ops, feed)
    listed = sorted(name for each in report.partitions for name in each.nodes)
    assert listed == sorted(node.name for node in model.graph if node.op_type in ops)
    for part in report.parts:
        assert part.partition is None or report.partitions[part.partition].file == part.file


@pytest.mark.parametrize("ops", [["If"], ["Neg"], ["Neg", "If"], ["Constant"]])
def test_what_a_nested_subgraph_captures_is_an_input(ops, tmp_path):
    model = parsed("""g (float[2, 2] x) => (float[2, 2] z) <bool yes = {1}> {
        n = Neg(x)  a = Abs(n)  two = Constant<value_float = 2.0>()
        z = If(yes) <
            then_branch = t () => (float[2, 2] t1) { t1 = If(yes) <
                then_branch = u () => (float[2, 2] u1) { u1 = Mul(n, two) },
                else_branch = v () => (float[2, 2] v1) { v1 = Identity(a) }> },
            else_branch = e () => (float[2, 2] e1) { e1 = Identity(x) }> }""")
    report = assert_chain_equals_whole(saved(model, tmp_path), ops, X)
    if ops == ["If"]:
        assert set(report.partitions[0].inputs) == {"yes", "n", "a", "two", "x"}


def test_types_are_found_after_contrib_operators_functions_and_sequences(tmp_path):
    model = parsed(
        """g (float[2, 2] x) => (float[2, 2] z) {
            g = com.microsoft.QuickGelu(x)  n = Neg(g)  f = test.Twice(n)  m = Neg(f)
            s = SplitToSequence(m)  z = ConcatFromSequence<axis = 0>(s) }""",
        '<domain: "test", opset_import: ["" : 21]> Twice (a) => (b) { b = Add(a, a) }',
    )
    assert_chain_equals_whole(saved(model, tmp_path), ["Neg", "SplitToSequence"], X)


def test_outputs_that_are_constants_or_read_again_survive(tmp_path):
    model = parsed("""g (float[2, 2] x) => (float[1] w, float c, float[1, 2] top, float[1, 2] z)
        <float[1] w = {3}> { c = Constant<value_float = 2.0>()
        top, bottom = Split<num_outputs = 2>(x)  a = Add(top, w)  z = Mul(a, c) }""")
    report = assert_chain_equals_whole(saved(model, tmp_path), ["Split", "Mul"], X, ends=["a"])
    assert report.partitions[0].outputs == ["top", "bottom"]


def test_each_part_gets_its_own_external_data(tmp_path):
    model = parsed("""g (float[1, 32] x) => (float[1, 32] z) <float[1] w = {0}> {
        a = MatMul(x, w)  r = Relu(a)  z = MatMul(r, w) }""")
    weight = model.graph.initializers["w"]
    weight.const_value, weight.shape = ir.tensor(np.eye(32, dtype="f") * 2), ir.Shape([32, 32])
    path = saved(model, tmp_path, external_data="weights.bin")
    report = assert_chain_equals_whole(path, ["MatMul"], {"x": np.ones((1, 32), "f")})
    assert [part.data for part in report.parts] == ["part-0.onnx.data", None, "part-2.onnx.data"]


def test_nodes_without_a_name_of_their_own_get_one_in_any_order(tmp_path):
    model = parsed("g (float x) => (float z) { z = Neg(b)  b = Neg(a)  a = Neg(x) }")
    for node, name in zip(model.graph, ["", "same", "same"], strict=True):
        node.name = name
    report = partition(saved(model, tmp_path), tmp_path / "none", ops=[" Neg", "QGemm", ""])
    assert report.partitions[0].nodes == ["same_a", "same", "Neg_z"]
    assert report.summary == "1 partition, with 3 of the model's 3 nodes."
    assert not (tmp_path / "none").exists()


@pytest.mark.parametrize(
    ("body", "ops", "code", "hint"),
    [
        ("z = Neg(x)", ["conv"], "unknown_operator", "nearest: 'Conv'"),
        ("z = Neg(x)", [], "no_operators", "at least one"),
        ("a = test.Mystery(x)  z = Neg(a)", ["Neg"], "unknown_type", "cut at 'a'"),
        ("a = Add(x, z)  z = Neg(a)", ["Neg"], "invalid_model", "cycle"),
    ],
)
def test_bad_requests_are_refused(body, ops, code, hint, tmp_path):
    path = saved(parsed(f"g (float x) => (float z) {{ {body} }}"), tmp_path)
    with pytest.raises(InputError, match=hint) as caught:
        partition(path, tmp_path, ops=ops, runnable=True)
    assert caught.value.code == code
