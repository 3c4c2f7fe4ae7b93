"""Applying a plan to a copy of the prepared model."""

from collections.abc import Mapping
from dataclasses import dataclass

import onnx_ir as ir

from quantry.catalog.forms import BLOCK_FORMS, DYNAMIC_FORMS, STATIC_FORMS
from quantry.engine.algorithms.smoothquant import Conditioning
from quantry.engine.emit.blocks import store_blocks, store_weight_blocks
from quantry.engine.emit.builder import Builder
from quantry.engine.emit.dynamic import multiply_dynamically
from quantry.engine.emit.float16 import to_float16
from quantry.engine.emit.folded import fold_float16, fold_int8, set_bias
from quantry.engine.emit.qdq import dequantize_weight, wrap_sites
from quantry.engine.emit.recurrent import quantize_lstm
from quantry.engine.emit.requantize import clean_rescales
from quantry.engine.emit.runtime_workarounds import (
    fence_float_layers,
    fence_pools,
    unshare_square_weights,
)
from quantry.engine.emit.tables import look_up_rows
from quantry.engine.emit.token_qdq import multiply_by_tokens
from quantry.engine.graph.inspect import is_op
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.plan import Plan, Solution


@dataclass(frozen=True)
class Emitted:
    model: ir.Model
    weights: Mapping[str, str]
    """The initializer that holds each weighted node's integers."""
    altered: Mapping[str, Conditioning]
    """Tensors that kept their names when a shift or gains were folded into them."""


def emit(model: ir.Model, plan: Plan) -> Emitted:
    builder, faults = Builder(model.clone()), plan.target.faults
    for layer, solution in plan.layers.items():
        _emit_layer(builder, layer, solution, plan)
        if layer.table and solution.table and solution.table.block:
            store_weight_blocks(builder, layer.table, solution.table, plan.target)
        elif layer.table and solution.table and "int8-rows" in plan.target.forms:
            look_up_rows(builder, layer.table, solution.table)
    if plan.sites:
        wrap_sites(builder, plan.sites)
        if "rounds-float-layers" in faults:
            fence_float_layers(builder, plan.sites)
        clean_rescales(builder.model)
        fence_pools(builder, model, faults)
    if plan.half:
        to_float16(builder.model, plan.half)
    if "shared-square-weight" in faults:
        unshare_square_weights(builder)
    _move_into_bodies(builder.model)
    return Emitted(builder.model, builder.weights, builder.altered)


def _move_into_bodies(model: ir.Model) -> None:
    """ONNX Runtime fails to load a DequantizeLinear in a body whose weights are outside it."""
    for body in list(model.graph.subgraphs()):
        for node in filter(lambda node: is_op(node, "DequantizeLinear"), body):
            for value in filter(None, node.inputs):
                only_here = all(reader.graph is body for reader in value.consumers())
                if only_here and value.name in model.graph.initializers:
                    body.initializers.add(model.graph.initializers.pop(str(value.name)))


def _emit_layer(builder: Builder, layer: Layer, solution: Solution, plan: Plan) -> None:
    form, is_matmul = solution.form, layer.op in ("Gemm", "MatMul")
    if form in DYNAMIC_FORMS and not plan.target.contrib:
        multiply_by_tokens(builder, layer, solution)
    elif form in DYNAMIC_FORMS and layer.input:
        multiply_dynamically(builder, layer, solution, merge=layer in plan.merged)
    elif form in DYNAMIC_FORMS:
        quantize_lstm(builder, layer, solution)
    elif form in BLOCK_FORMS:
        store_blocks(builder, layer, solution, plan.target)
    elif form == "fp16-folded":
        for weight in layer.members:
            fold_float16(builder, weight)
    else:
        for weight, codes, bias in zip(
            layer.weights, solution.codes, solution.biases, strict=False
        ):
            # ONNX Runtime would round a product's 16-bit input to 8 if its weights were in QDQ.
            if form in STATIC_FORMS and not (form == "int16" and plan.target.contrib and is_matmul):
                grid = plan.sites[weight.node].inputs[0]
                dequantize_weight(builder, weight, codes, bias, grid, plan.target)
            elif form == "int8-rows":
                look_up_rows(builder, weight, codes)
            else:
                fold_int8(builder, weight, codes)
                set_bias(builder, weight, bias)
