"""Handing parameters along operators that only move values, so that those need no rescale."""

from collections.abc import Callable, Sequence

import onnx_ir as ir

from quantry.engine.graph.inspect import is_constant
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.plan.placement import Group, pads_with_lowest
from quantry.engine.plan.plan import QuantizedNode

OwnParams = Callable[[ir.Value, int], QuantParams]
"""Gives the parameters that a tensor would have by itself, at so many bits."""


def propagate(
    groups: Sequence[Group],
    own: OwnParams,
    is_fixed: Callable[[ir.Value, int], bool] = lambda *_: False,
    share_always: bool = False,
) -> dict[str, QuantizedNode]:
    """Give every group's tensors their quantization parameters.

    The forward walk comes first and the backward one last, so that nothing undoes it. With
    `share_always`, an input that keeps its own parameters is rescaled for a node that shares them.
    """
    handed: dict[tuple[ir.Value, int], QuantParams] = {}

    def params(value: ir.Value, bits: int) -> QuantParams:
        return handed.get((value, bits)) or own(value, bits)

    def can_change(value: ir.Value, bits: int) -> bool:
        sole_reader = len(value.consumers()) == 1 and not value.is_graph_output()
        return sole_reader and value not in pinned and not is_fixed(value, bits)

    pinned: set[ir.Value] = set()
    for group in filter(_hands_forward, groups):
        source = group.inputs[0]
        handed |= {(v, group.bits): params(source, group.bits) for v in group.outputs.values()}
        # Its kernel needs the same on both sides, so the result changes only with the source.
        movable = len(group.outputs) == 1 and can_change(source, group.bits)
        if not movable and not _hands_back(group):
            pinned.update(group.outputs.values())

    for group in reversed(groups):
        if _hands_back(group) or (_hands_forward(group) and len(group.outputs) == 1):
            for value in group.inputs.values():
                if not is_constant(value) and can_change(value, group.bits):
                    handed[value, group.bits] = params(group.outputs[0], group.bits)

    def quantized_node(group: Group) -> QuantizedNode:
        outputs = {index: params(value, group.bits) for index, value in group.outputs.items()}
        inputs = {}
        for index, value in group.inputs.items():
            shared = group.operator.range == "shared" and outputs
            takes_result = shared and (share_always or is_constant(value))
            inputs[index] = outputs[0] if takes_result else params(value, group.bits)
        if group.operator.bias in inputs and 1 in inputs:
            inputs[2] = QuantParams(inputs[0].scale * inputs[1].scale, 0, "int32")
        return QuantizedNode(inputs, outputs, group.activation.name if group.activation else None)

    return {str(group.node.name): quantized_node(group) for group in groups}


def _hands_forward(group: Group) -> bool:
    moves = group.operator.range == "input" or pads_with_lowest(group.node)
    return moves and 0 in group.inputs and 0 in group.outputs


def _hands_back(group: Group) -> bool:
    return group.operator.backward and bool(group.outputs) and not pads_with_lowest(group.node)
