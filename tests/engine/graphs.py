"""Small models from ONNX's text form, and ways to run and compare them."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.passes.fuse import fuse_for_onnxruntime
from quantry.engine.passes.prepare import prepare

LOWEST = np.finfo(np.float32).min


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def build(text, opset=17, **constants):
    """Python floats become float32, and Python integers int64."""
    imports = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    proto = onnx.parser.parse_model(f"<ir_version: 9, opset_import: {imports}> g {text}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return ir.from_proto(proto)


def ops(model):
    return [node.op_type for node in model.graph.all_nodes()]


def find(model, op_type):
    return next(node for node in model.graph.all_nodes() if node.op_type == op_type)


def feed_for(model, size=2):
    """Normal values, with `size` for each named dimension."""
    return {
        value.name: normal(
            *[d if isinstance(d, int) else size for d in value.shape], seed=seed
        ).astype(value.dtype.numpy())
        for seed, value in enumerate(model.graph.inputs)
        if not value.is_initializer()
    }


def run(model, feed):
    with tempfile.TemporaryDirectory() as scratch:
        return CpuSession.of(model, Path(scratch)).run(feed)


def assert_same(before, after, *feeds, atol=1e-4):
    onnx.checker.check_model(ir.to_proto(after), full_check=True)
    for ends in ("inputs", "outputs"):
        assert _declared(getattr(after.graph, ends)) == _declared(getattr(before.graph, ends))
    for feed in feeds or [feed_for(before)]:
        for expected, found in zip(run(before, feed), run(after, feed), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=atol, strict=True)


def _declared(values):
    return [(v.name, v.dtype, str(v.shape)) for v in values if not v.is_initializer()]


def prepared(model, *feeds, atol=1e-4, **options):
    """With no probes, so that a wrong rewrite shows instead of being withdrawn."""
    context = Context(Path("unused"))
    result = prepare(model, [], context, **options)
    assert context.warnings == []
    assert_same(model, result, *feeds, atol=atol)
    return result


def fused(model, *feeds):
    """Only the first feed is a probe."""
    feeds = feeds or (feed_for(model, 2), feed_for(model, 1), feed_for(model, 5))
    with tempfile.TemporaryDirectory() as scratch:
        context = Context(Path(scratch))
        result = fuse_for_onnxruntime(prepare(model, [], context), feeds[:1], context)
    assert context.warnings == []
    assert_same(model, result, *feeds)
    return result
