import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.graph.inspect import values
from quantry.engine.model_io.finish import finish
from quantry.engine.model_io.load import load_model
from quantry.engine.model_io.save import save_model
from quantry.engine.passes.prepare import prepare
from tests.engine.graphs import build, find, normal, ops

LONG = "model/block/conv2d/BiasAdd/ReadVariableOp;" * 7


def shown(path):
    session = CpuSession(path).runtime
    return [(v.name, v.type, v.shape) for v in (*session.get_inputs(), *session.get_outputs())]


def finished(model, feed, context):
    """The file of the prepared and finished model, which shows and computes the same."""
    source, path = context.scratch / "upload.onnx", context.scratch / "result.onnx"
    ir.save(model, source)
    upload = load_model(source, context)
    result = prepare(upload.model, [], context)
    renamed = finish(result, upload, context.scratch)
    save_model(result, path, external=False)
    assert shown(path) == shown(source)
    for expected, found in zip(*(CpuSession(p).run(feed) for p in (source, path)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
    return path, renamed


@pytest.mark.parametrize("width", [4, 300], ids=["annotations dropped", "annotations kept"])
@pytest.mark.parametrize(
    ("declared", "axis"), [("?,?", "?"), ("?,?", "batch"), ("?,?", "rows"), ("n,?", "batch")]
)
def test_axes_are_named_as_in_the_upload(context, width, declared, axis):
    branch = f"() => (float[{axis},{width}] r) {{ r = MatMul(x, w) }}"
    text = f"""(float[?,{width}] x, bool c) => (float[{declared}] y) {{
        z = If(c) <then_branch = a {branch}, else_branch = b {branch}>  y = Relu(z) }}"""
    model = build(text, w=normal(width, width) / width)
    path, _ = finished(model, {"x": normal(2, width), "c": np.array(True)}, context)
    onnx.checker.check_model(path, full_check=True)
    assert b"size_" not in path.read_bytes()


@pytest.mark.parametrize("declared", ["float[?,?]", "float[rows,columns]", "float[]"])
def test_sizes_that_only_the_rewritten_model_reveals_stay_hidden(context, declared):
    text = f"""(float[n,2,2] x) => ({declared} y) {{
        s = Shape<end = 1>(x)  u = Div(s, one)  t = Concat<axis = 0>(u, rest)
        a = Reshape(x, t)  y = Relu(a) }}"""
    model = build(text, one=[1], rest=[-1])
    path, _ = finished(model, {"x": normal(3, 2, 2)}, context)
    assert "Shape" in ops(ir.load(path))
    assert CpuSession(path).run({"x": normal(5, 2, 2)})[0].shape == (5, 4)


def test_a_model_whose_outputs_already_match_gains_no_node(context):
    model = build("(float[n,4] x) => (float[?,?] y) { y = MatMul(x, w) }", w=normal(4, 4))
    path, renamed = finished(model, {"x": normal(2, 4)}, context)
    assert (ops(ir.load(path)), renamed) == (["MatMul"], {})


def with_long_names(width):
    text = "(float[n,W] t0) => (float[n,W] t1) { a = MatMul(t0, w)  b = Relu(a)  t1 = Abs(b) }"
    model = build(text.replace("W", str(width)), w=normal(width, width) / width)
    for value in list(values(model.graph)):
        value.name = value.name if value.name.startswith("t") else LONG + value.name
    find(model, "MatMul").name = LONG
    find(model, "Relu").name = ""
    find(model, "Abs").doc_string = "A stack trace. " * 20
    model.doc_string, model.metadata_props["labels"] = "What it is for.", "cat,dog"
    return model


def test_long_names_are_cut_but_not_those_of_layers_or_of_the_interface(context):
    path, renamed = finished(with_long_names(16), {"t0": normal(2, 16)}, context)
    result = ir.load(path)
    assert path.read_bytes().count(LONG.encode()) == 1
    assert find(result, "MatMul").name == LONG
    assert list(result.graph.initializers) == [renamed[LONG + "w"]]
    assert b"stack trace" not in path.read_bytes()
    assert (result.doc_string, result.metadata_props) == ("What it is for.", {"labels": "cat,dog"})


def test_names_that_weigh_nothing_beside_the_weights_stay(context):
    path, renamed = finished(with_long_names(400), {"t0": normal(2, 400)}, context)
    assert renamed == {}
    assert b"stack trace" in path.read_bytes()


@pytest.mark.parametrize("parts", [128, 700])
def test_the_sizes_of_a_split_stay_out_of_external_data(tmp_path, parts):
    names = ", ".join(f"p{index}" for index in range(parts))
    text = f"""(float[n,4] x) => (float[n,2] y) {{
        a = MatMul(x, w)  {names} = Split<axis = 1>(a, sizes)  y = Sum({names}) }}"""
    model = build(text, w=np.ones((4, 2 * parts)), sizes=[2] * parts)
    save_model(model, tmp_path / "model.onnx", external=True)
    assert (tmp_path / "model.onnx.data").stat().st_size == 4 * 4 * 2 * parts
    for session in (CpuSession(tmp_path / "model.onnx"), CpuSession.of(model, tmp_path)):
        [y] = session.run({"x": np.ones((1, 4), np.float32)})
        assert y.tolist() == [[4 * parts] * 2]
