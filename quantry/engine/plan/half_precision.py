"""Which nodes can compute in float16 without overflowing."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from quantry.engine.calibration.observe import Profile
from quantry.engine.graph.inspect import constant, is_op
from quantry.engine.graph.layer_finding import is_float
from quantry.engine.graph.shape_arithmetic import shape_arithmetic
from quantry.engine.plan.choices import Choices
from quantry.engine.tensors.arrays import bounded

# Half of float16's largest, as other samples may go further than calibration did.
_LIMIT = 32752.0
_SMALLEST_NORMAL = 2.0**-14
_GROWING = ("Pow", "Exp", "ReduceSum", "ReduceSumSquare", "ReduceL2", "ReduceProd", "CumSum")
_STILL_LARGE = ("ReduceMean", "Add", "Sqrt", "Div", "Log")


def float16_nodes(
    model: ir.Model, layers: Mapping[str, bool], choices: Choices, profile: Profile
) -> tuple[frozenset[str], dict[str, str]]:
    """Find the nodes that compute in float16, and why others that were asked to do not.

    `layers` says for some nodes whether they are asked to. Any other follows the scheme, or else
    the nodes before it.
    """
    half: set[str] = set()
    reasons: dict[str, str] = {}
    sizes, growing = shape_arithmetic(model), set[ir.Node]()
    for node in model.graph.all_nodes():
        name, choice = str(node.name), choices[str(node.name)]
        follows = not choice.ruled and any(other.name in half for other in node.predecessors())
        if not layers.get(name, choice.forms == ("fp16",) or follows) or node in sizes:
            continue
        tensors = [value for value in (*node.inputs, *node.outputs) if value and is_float(value)]
        squares = is_op(node, "Mul") and node.inputs[0] is node.inputs[1]
        unknown = node.outputs[0].name not in profile
        if reason := next(filter(None, (_misfit(value, profile) for value in tensors)), None):
            reasons[name] = reason
        elif unknown and (squares or is_op(node, *_GROWING) or _carries(node, growing)):
            growing.add(node)
            reasons[name] = "It may overflow float16, and there were no samples to show otherwise."
        else:
            half.add(name)
    return frozenset(half), reasons


def _carries(node: ir.Node, growing: set[ir.Node]) -> bool:
    ended = ("Sqrt", "Div", "Log", "ReduceL2")
    sources = (other for other in node.predecessors() if not is_op(other, *ended))
    return is_op(node, *_STILL_LARGE) and any(other in growing for other in sources)


def _misfit(value: ir.Value, profile: Profile) -> str | None:
    if (array := constant(value)) is not None:
        peak = float(np.abs(bounded(array)).max(initial=0))
    elif tensor := profile.get(str(value.name)):
        peak = max(-tensor.low, tensor.high)
    else:
        return None
    if peak > _LIMIT:
        return f"{value.name!r} reaches {peak:.3g}, which is too near float16's limit or past it."
    if 0 < peak < _SMALLEST_NORMAL:
        return f"{value.name!r} stays below {peak:.3g}, where float16 has too few digits."
    return None
