"""A report's `layers`: each node's form and parameters, or why it stayed in float."""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import BLOCK_FORMS, INTEGER_FORMS, STATIC_FORMS, Form
from quantry.engine.binary.pack import Packed
from quantry.engine.graph.inspect import constant, is_op
from quantry.engine.graph.layers import Layer, is_float, operator_of
from quantry.engine.graph.shape_arithmetic import shape_arithmetic
from quantry.engine.plan.options import possible_forms
from quantry.engine.plan.plan import Plan, Site
from quantry.engine.plan.planner import Planner
from quantry.engine.report.layer_errors import Evidence
from quantry.engine.report.runtime_kernels import INTEGER_KERNELS
from quantry.schemas import report

_BINS = 16

Parameters = dict[str, int | float | str]


def describe_layers(
    planner: Planner, plan: Plan, kernels: Mapping[str, str], evidence: Mapping[str, Evidence]
) -> list[report.Layer]:
    layers = {name: layer for layer in plan.layers for name in layer.nodes}
    within = {w.bias_node for layer in plan.layers for w in layer.weights}
    within |= {site.activation for site in plan.sites.values()}
    sizes = shape_arithmetic(planner.model)
    rows = []
    for node in planner.model.graph.all_nodes():
        name = str(node.name)
        if not planner.choices[name].listed:
            continue
        if name in layers:
            row = _weighted(node, layers[name], planner, plan, kernels.get(name))
            if name in evidence:
                _add_evidence(row, evidence[name], plan.sites.get(name))
            rows.append(row)
        elif name not in within and node not in sizes and _is_worth_listing(node, plan):
            rows.append(_unweighted(node, planner, plan))
    return rows


def with_packed(rows: list[report.Layer], packed: Packed, order: list[str]) -> list[report.Layer]:
    """The packed layers take their places among the rest, which say why they are not packed."""
    for row in rows:
        row.reason = packed.reasons.get(row.name, row.reason)
    places = {name: place for place, name in enumerate(order)}
    return (
        sorted([*rows, *packed.layers], key=lambda row: places.get(row.name, len(order)))
        if packed.layers
        else rows
    )


def not_integer(rows: list[report.Layer]) -> list[str]:
    """Layers that were meant to compute in integers, and that the runtime runs in float."""
    meant = (row for row in rows if row.form in INTEGER_FORMS and row.kernel)
    return [row.name for row in meant if row.kernel not in INTEGER_KERNELS]


def _is_worth_listing(node: ir.Node, plan: Plan) -> bool:
    """Nodes that only move float values about are not."""
    if node.name in plan.sites or node.name in plan.reasons:
        return True
    operator = operator_of(node)
    moves = operator is not None and operator.range != "observed"
    return any(map(is_float, node.outputs)) and not moves and not is_op(node, "Cast", "If", "Loop")


def _weighted(
    node: ir.Node, layer: Layer, planner: Planner, plan: Plan, kernel: str | None
) -> report.Layer:
    name, solution = str(node.name), plan.layers[layer]
    row = report.Layer(name=name, op=node.op_type, form=solution.form, kernel=kernel)
    row.steps = ["equalisation"] * (layer.input in planner.gains)
    row.steps += ["levelling"] * (name in planner.levelled) + list(solution.steps)
    if solution.codes:
        row.parameters["weight_bits"] = solution.codes[0].bits
    if solution.form in BLOCK_FORMS:
        row.parameters["block_size"] = planner.choices[name].block_size
    if solution.conditioning.outliers is not None:
        row.parameters["outliers"] = len(solution.conditioning.outliers)
    if site := plan.sites.get(name):
        row.parameters |= _grids(site)
        row.form = _form_of(site)  # even if only its target's want of float put it there
    if layer.table and name == layer.table.node and solution.table:
        row.form = solution.form if solution.form in BLOCK_FORMS else "int8-rows"
        row.steps, row.parameters = [], {"tied_to": layer.name}
    if row.form in INTEGER_FORMS and kernel and kernel not in INTEGER_KERNELS:
        row.reason = f"ONNX Runtime has no integer kernel for it in this form, and runs {kernel}."
    elif row.form not in (*INTEGER_FORMS, "int8-rows"):
        row.reason = plan.reasons.get(name) or _why_not_integer(layer, row.form, planner)
    return row


def _why_not_integer(layer: Layer, form: Form, planner: Planner) -> str:
    choice, target = planner.choices[layer.name], planner.target
    if choice.ruled and form in choice.forms:
        return f"A rule asks for {choice.form or choice.scheme}."
    if choice.scheme != "auto" and form in choice.forms:
        return f"Scheme {choice.scheme} asks for it."
    if len(planner.options[layer]) > 1:
        if choice.scheme == "auto":
            return "The search found this the best use of the budget."
        return "Rounding its output would cost more accuracy than its integer kernel saves time."
    if form == "fp16-folded":
        return "It is under 1% of the weights, so 16 bits cost little and add almost no error."
    possible = possible_forms(layer, choice, target, planner.model.opset_imports[""])
    if any(one in STATIC_FORMS and one in possible for one in choice.forms):
        return planner.placer.obstacle(layer) or "It has no calibrated range."
    wanted = choice.form or ("quantized" if choice.scheme == "auto" else choice.scheme)
    return f"Target {target.name} has no {wanted} form for a {layer.op} with such weights."


def _unweighted(node: ir.Node, planner: Planner, plan: Plan) -> report.Layer:
    name = str(node.name)
    row = report.Layer(name=name, op=node.op_type, form="float")
    if site := plan.sites.get(name):
        row.form, row.parameters = _form_of(site), _grids(site)
    elif name in plan.half:
        row.form = "fp16"
    else:
        row.reason = plan.reasons.get(name) or _why_float(node, planner)
    return row


def _why_float(node: ir.Node, planner: Planner) -> str:
    choice, operator = planner.choices[str(node.name)], operator_of(node)
    if choice.ruled and choice.forms == ("float",):
        return "A rule asks for float."
    if is_op(node, "QuantizeLinear", "DequantizeLinear") or any(
        is_op(other, "DequantizeLinear") for other in node.predecessors()
    ):
        return "The upload had it quantized already, and it is left as it was."
    if operator is None:
        return "It has no integer form: the operator table does not list it."
    if operator.weights:
        if any(constant(value) is not None for value in node.inputs):
            return "Its constant is too small to be worth it, not float32, or of extreme values."
        return "It has no constant weights."
    return "It is not between calibrated layers, so converting would only add time and error."


def _form_of(site: Site) -> Form:
    grids = (*site.outputs.values(), *site.inputs.values())
    return "int16" if any(grid.dtype.endswith("16") for grid in grids) else "static"


def _grids(site: Site) -> Parameters:
    found: Parameters = {}
    for side, grids in (("input", site.inputs), ("output", site.outputs)):
        if grid := next(iter(grids.values()), None):
            found |= {f"{side}_scale": grid.scale, f"{side}_zero_point": grid.zero_point}
            found[f"{side}_type"] = grid.dtype
    return found


def _add_evidence(row: report.Layer, evidence: Evidence, site: Site | None) -> None:
    row.sqnr_db, row.accumulated_sqnr_db = evidence.own.sqnr_db, evidence.accumulated.sqnr_db
    if not evidence.count:
        return
    low, high = evidence.low, evidence.high
    row.range = site.inputs[0].range if site and 0 in site.inputs else (low, high)
    row.clipped = evidence.clipped / evidence.count
    values = np.concatenate(evidence.inputs).astype(np.float64)
    room = 0 if low < high else max(0.5, abs(low) / 1000)  # a constant still needs bins
    counts, edges = np.histogram(values, _BINS, (low - room, high + room))
    row.histogram = report.Histogram(low=edges[0], high=edges[-1], counts=counts.tolist())
