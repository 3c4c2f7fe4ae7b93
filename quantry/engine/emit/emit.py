"""Applying a plan to a copy of the prepared model."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from quantry.catalog.targets import Target
from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.emit.float16 import to_float16
from quantry.engine.emit.quantized_nodes import wrap_nodes
from quantry.engine.emit.requantize import remove_requantizations
from quantry.engine.emit.runtime_workarounds import (
    shield_float_layers,
    shield_other_groups,
    shield_pointwise_convolutions,
    shield_pools,
    unshare_square_weights,
)
from quantry.engine.forms.builder import Builder
from quantry.engine.forms.interface import Surroundings
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.graph.inspect import is_op
from quantry.engine.passes.lower_opset import lower_opset
from quantry.engine.plan.plan import Plan


@dataclass(frozen=True)
class Emitted:
    """A quantized model, and what the report needs in order to find its layers in it."""

    model: ir.Model
    weights: Mapping[str, str]
    """The initializer that holds each weighted node's integers."""
    altered: Mapping[str, Smoothing]
    """The tensors that kept their names when a smoothing was folded into them."""


def emit(model: ir.Model, plan: Plan) -> Emitted:
    """Build the quantized model. The given one is left as it is."""
    builder, faults = Builder(plan.rescalings.apply(model)), plan.target.faults
    nodes = plan.quantized_nodes
    for layer, solution in plan.layers.items():
        input_params = {
            n: nodes[n].inputs[0] for n in layer.nodes if n in nodes and 0 in nodes[n].inputs
        }
        output_params = {
            n: nodes[n].outputs[0] for n in layer.nodes if n in nodes and 0 in nodes[n].outputs
        }
        around = Surroundings(plan.target, input_params, output_params, layer in plan.merged)
        HANDLERS[solution.form].emit(builder, layer, solution, around)
    if nodes:
        wrap_nodes(builder, nodes)
        if "rounds-float-layers" in faults:
            shield_float_layers(builder, nodes)
        remove_requantizations(builder.model)
        if "refuses-other-groups" in faults:
            shield_other_groups(builder, nodes)
        shield_pools(builder, model, faults)
    if plan.float16_nodes:
        to_float16(builder.model, plan.float16_nodes)
    if "shared-square-weight" in faults:
        unshare_square_weights(builder)
    if "transposed-pointwise" in faults:
        shield_pointwise_convolutions(builder, plan)
    _move_into_bodies(builder.model)
    return Emitted(builder.model, builder.weights, builder.altered)


def emit_result(model: ir.Model, plan: Plan) -> Emitted:
    """Build a model that may be handed out, which needs no newer a runtime than it has to."""
    emitted = emit(model, plan)
    fit_to_runtime(emitted.model, plan.target)
    return emitted


def fit_to_runtime(model: ir.Model, target: Target) -> None:
    """Lower the model's opset, by such rewrites as the target's runtime undoes by itself."""
    lower_opset(model, target.contrib or target.newest_opset < model.opset_imports[""])


def _move_into_bodies(model: ir.Model) -> None:
    """ONNX Runtime fails to load a DequantizeLinear in a body whose weights are outside it."""
    for body in list(model.graph.subgraphs()):
        for node in filter(lambda node: is_op(node, "DequantizeLinear"), body):
            for value in filter(None, node.inputs):
                only_here = all(reader.graph is body for reader in value.consumers())
                if only_here and value.name in model.graph.initializers:
                    body.initializers.add(model.graph.initializers.pop(str(value.name)))
