"""A report's `layers`: each node's form, parameters and error, or why it stayed in float."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.catalog.devices import BITSERIAL
from quantry.catalog.forms import FORMS, INTEGER_FORMS, STATIC_FORMS, Form
from quantry.engine.graph.layers import Layer
from quantry.engine.plan.placement import computes_floats
from quantry.engine.plan.plan import Plan, QuantizedNode
from quantry.engine.plan.rescalings import RescaledModel
from quantry.engine.report.layer_errors import LayerErrors
from quantry.engine.report.runtime_kernels import INTEGER_KERNELS
from quantry.schemas import report

_HISTOGRAM_BINS = 16

Parameters = dict[str, int | float | str]


def describe_layers(
    rescaled: RescaledModel,
    plan: Plan,
    kernels: Mapping[str, str],
    errors: Mapping[str, LayerErrors],
) -> list[report.Layer]:
    """A row for each node that has weights or computes, in the graph's order."""
    layers = {name: layer for layer in plan.layers for name in layer.nodes}
    within = {w.bias_node for layer in plan.layers for w in layer.weights}
    within |= {one.activation for one in plan.quantized_nodes.values()}
    rows = []
    for node in rescaled.model.graph.all_nodes():
        name = str(node.name)
        if name in layers:
            rows.append(
                _weighted(node, layers[name], rescaled, plan, kernels.get(name), errors.get(name))
            )
        elif name not in within and (row := _unweighted(node, plan)):
            rows.append(row)
    return rows


def _weighted(
    node: ir.Node,
    layer: Layer,
    rescaled: RescaledModel,
    plan: Plan,
    kernel: str | None,
    errors: LayerErrors | None,
) -> report.Layer:
    name, solution = str(node.name), plan.layers[layer]
    form, parameters, reason = solution.form, dict(solution.parameters), plan.reasons.get(name)
    steps = ["equalisation"] * (layer.input in rescaled.factors)
    steps += ["levelling"] * any(one.node == name for one in plan.rescalings.shrunk_columns)
    steps += solution.steps
    if quantized := plan.quantized_nodes.get(name):
        # A target with no float puts even a layer with float weights on integers.
        if form not in STATIC_FORMS:
            form, reason = _form_of(quantized), None
        parameters |= _parameters_of(quantized)
    if layer.table and name == layer.table.node and solution.weights:
        form = solution.table.form if solution.table else "float"
        steps, parameters = [], {"tied_to": layer.name}
    if form in INTEGER_FORMS and kernel and kernel not in INTEGER_KERNELS:
        reason = f"ONNX Runtime has no integer kernel for it in this form, and runs {kernel}."
    return report.Layer(
        name=name,
        op=node.op_type,
        form=form,
        reason=reason,
        kernel=BITSERIAL.name if solution.packed else kernel,
        steps=steps,
        parameters=parameters,
        **(_measurements(errors, quantized) if errors else {}),
    )


def _unweighted(node: ir.Node, plan: Plan) -> report.Layer | None:
    name, op = str(node.name), node.op_type
    if quantized := plan.quantized_nodes.get(name):
        parameters = _parameters_of(quantized)
        return report.Layer(name=name, op=op, form=_form_of(quantized), parameters=parameters)
    if name in plan.float16_nodes and computes_floats(node):
        return report.Layer(name=name, op=op, form="fp16")
    if name in plan.reasons:
        return report.Layer(name=name, op=op, form="float", reason=plan.reasons[name])
    return None


def _form_of(node: QuantizedNode) -> Form:
    every = (*node.outputs.values(), *node.inputs.values())
    # An int32 bias says nothing about the activations.
    bits = max({np.iinfo(one.dtype).bits for one in every} - {32}, default=8)
    return next(form for form in STATIC_FORMS if FORMS[form].activations.bits == bits)


def _parameters_of(node: QuantizedNode) -> Parameters:
    found: Parameters = {}
    for side, every in (("input", node.inputs), ("output", node.outputs)):
        if params := next(iter(every.values()), None):
            found |= {f"{side}_scale": params.scale, f"{side}_zero_point": params.zero_point}
            found[f"{side}_type"] = params.dtype
    return found


def _measurements(errors: LayerErrors, node: QuantizedNode | None) -> dict[str, Any]:
    found = {"sqnr_db": errors.own.sqnr_db, "accumulated_sqnr_db": errors.accumulated.sqnr_db}
    if not errors.count:
        return found
    low, high = errors.low, errors.high
    values = np.concatenate(errors.inputs).astype(np.float64)
    room = 0 if low < high else max(0.5, abs(low) / 1000)  # a constant still needs bins
    counts, edges = np.histogram(values, _HISTOGRAM_BINS, (low - room, high + room))
    return found | {
        "range": node.inputs[0].range if node and 0 in node.inputs else (low, high),
        "clipped": errors.clipped / errors.count,
        "histogram": report.Histogram(low=edges[0], high=edges[-1], counts=counts.tolist()),
    }
