"""Small networks, trained for few bits or not, and ways to pack and run them."""

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper, numpy_helper

from quantry.catalog.targets import TARGETS
from quantry.engine.algorithms.binarisation.binarise import binarise
from quantry.engine.algorithms.binarisation.candidates import with_plain_binary_weights
from quantry.engine.bitserial.device import BitserialDevice
from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.emit.emit import emit
from quantry.engine.passes.prepare import prepare
from quantry.engine.plan.choices import Choice, asked_binary_bits
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.plan import Plan
from quantry.engine.plan.solver import LayerSolver


class Network:
    """Builds a model from `x` onwards. Numbers and arrays become constants."""

    def __init__(self, *shape, opset=21):
        self.shape, self.opset, self.nodes, self.constants = shape, opset, [], []
        self.random = np.random.default_rng(0)

    def op(self, op_type, *inputs, name=None, **attributes):
        name = name or f"{op_type.lower()}{len(self.nodes)}"
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"{name}_y"], name, **attributes))
        return f"{name}_y"

    def _constant(self, item):
        array = np.asarray(item, np.float32 if isinstance(item, int | float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def binary(self, *shape):
        """One magnitude for each index of the first axis."""
        sizes = self.random.uniform(0.5, 1.5, (shape[0], *[1] * (len(shape) - 1)))
        return (np.sign(self.normal(*shape)) * sizes / np.prod(shape[1:]) ** 0.5).astype("f")

    def two_bits(self, x):
        return self.op("Round", self.op("Clip", x, 0, 3))

    def conv(self, x, weights, name=None, **attributes):
        pads = [size // 2 for size in weights.shape[2:]] * 2
        attributes = attributes or {"pads": pads}
        return self.op("Conv", x, weights, self.normal(len(weights)) / 4, name=name, **attributes)

    def model(self, *outputs):
        def described(name, shape=None):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        inputs, outputs = [described("x", ["n", *self.shape])], list(map(described, outputs))
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        version = helper.find_min_ir_version_for(opsets)
        proto = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        return ir.from_proto(onnx.shape_inference.infer_shapes(proto))


def samples_of(x):
    rows = [] if x is None else range(len(x))
    return Samples(lambda row: Sample({"x": x[row : row + 1]}), rows, list(map(str, rows)))


def pack(model, folder, x=None, scheme="auto", ruled=False, profile=None):
    """The model with just its binary layers packed, what was decided, and the warnings."""
    context, target = Context(folder), TARGETS["cpu"]
    choice = Choice(scheme, "mse", "asymmetric", 32, ruled=ruled)
    prepared = prepare(model, [], context)
    choices = {node.name: choice for node in prepared.graph.all_nodes()}
    asked = asked_binary_bits(choices, target)
    prepared = with_plain_binary_weights(prepared, asked)
    packed = binarise(prepared, asked, choices if ruled else (), samples_of(x), profile, context)
    constraints = Constraints(target, choice, choices, packed)
    solutions = {
        layer: LayerSolver(constraints.problem(layer)).solve(packed.layers[layer.name].form)
        for layer in constraints.layers(prepared)
        if layer.name in packed.layers
    }
    result = emit(prepared, Plan(target, solutions)).model
    assert packed.replaced.isdisjoint(node.name for node in result.graph)
    return result, packed, context.warnings


def stock(model, folder, x):
    return CpuSession.of(model, folder).run({"x": x})


def on_both(model, folder, x, threads=1):
    """The outputs on `bitserial`, having checked that a stock ONNX Runtime gives the same."""
    ir.save(model, path := folder / "packed.onnx")
    onnx.checker.check_model(path, full_check=True)
    outputs = BitserialDevice().open(path, threads).run({"x": x})
    for ours, theirs in zip(outputs, CpuSession(path).run({"x": x}), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
    return outputs
