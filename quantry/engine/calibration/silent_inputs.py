"""The tensors whose calibrated ranges rest on an input that was all zeros, as a first state is."""

import onnx_ir as ir

from quantry.engine.calibration.observe import Profile
from quantry.engine.graph.inspect import is_op, subgraphs

# Their results have the same range whatever they read. So a mask that hid nothing does no harm.
_SAME_RANGE = ("Softmax", "Shape", "Size")


def fed_by_zeros(model: ir.Model, profile: Profile) -> dict[ir.Value, str]:
    """Each tensor that such an input reaches, with that input's name."""
    reached: dict[ir.Value, str] = {}
    for value in model.graph.inputs:
        tensor = profile.get(str(value.name))
        if tensor and tensor.histogram is not None and tensor.low == tensor.high == 0:
            reached[value] = str(value.name)
    if reached:
        _spread(model.graph, reached)
    return reached


def _spread(graph: ir.Graph, reached: dict[ir.Value, str]) -> None:
    for node in graph:
        origin = next((reached[value] for value in node.inputs if value in reached), None)
        for body in subgraphs(node):
            reached |= dict.fromkeys(body.inputs, origin) if origin else {}
            _spread(body, reached)
            origin = next((reached[value] for value in body.outputs if value in reached), origin)
        if origin and not is_op(node, *_SAME_RANGE):
            reached |= dict.fromkeys(node.outputs, origin)
