"""Which nodes compute on calibrated integers, given the layers that do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import onnx_ir as ir

from quantry.catalog.forms import FORMS, STATIC_FORMS
from quantry.catalog.operators import Operator
from quantry.engine.algorithms.activation_params import SMALLEST_SCALE
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.silent_inputs import fed_by_zeros
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    is_constant,
    is_op,
    only_reader,
    operand,
)
from quantry.engine.graph.layer_finding import is_float, operator_of, why_no_layer
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.runtime_bugs import follows_a_matmul
from quantry.engine.graph.shape_arithmetic import shape_arithmetic
from quantry.engine.plan.constraints import Constraints
from quantry.engine.target_checks.groups import unquantizable
from quantry.engine.tensors.arrays import FILLER

# An operand with less than this share of a shared range would keep only 8 of its 256 levels.
_WIPED_OUT = 1 / 32
_ISOLATED = "It is not between calibrated layers, so converting would only add time and error."
_QUANTIZED_ALREADY = "The upload had it quantized already, and it is left as it was."
_ANY_OPERATOR = Operator(data=None)
_NEVER_WRAPPED = ("QuantizeLinear", "DequantizeLinear", "Shape", "Size", "If", "Loop", "Scan")


@dataclass(eq=False)
class Group:
    """A node, and which of its tensors are quantized, by position."""

    node: ir.Node
    operator: Operator
    inputs: dict[int, ir.Value]
    outputs: dict[int, ir.Value]
    activation: ir.Node | None = None
    bits: int = 8


@dataclass
class Placement:
    """The nodes that compute on calibrated integers, and why each other node does not."""

    groups: list[Group] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)

    def leave_in_float(self, node: ir.Node, reason: str) -> None:
        """Record why a node stays in float, unless it computes nothing."""
        if computes_floats(node):
            self.reasons[str(node.name)] = _QUANTIZED_ALREADY if _is_in_qdq(node) else reason

    @property
    def read(self) -> set[str]:
        """The tensors that are read as integers."""
        return {str(value.name) for group in self.groups for value in group.inputs.values()}

    @property
    def written(self) -> set[str]:
        """The tensors that are written as integers."""
        return {str(value.name) for group in self.groups for value in group.outputs.values()}

    @property
    def after_convolutions(self) -> set[str]:
        """The quantized tensors that a convolution reaches without passing through float."""
        reached: set[ir.Value] = set()
        for group in self.groups:
            if is_op(group.node, "Conv") or reached.intersection(group.inputs.values()):
                reached.update(group.outputs.values())
        return {str(value.name) for value in reached}


class Placer:
    """Places QDQ in a model. With no profile yet, every tensor is taken to have a usable range."""

    def __init__(
        self,
        model: ir.Model,
        layers: Collection[Layer],
        constraints: Constraints,
        profile: Profile | None,
    ) -> None:
        self._target, self._choices, self._profile = (
            constraints.target,
            constraints.choices,
            profile,
        )
        self._replaced = constraints.binarisation.replaced
        self._nodes = {str(node.name): node for node in model.graph.all_nodes()}
        self._everywhere = self._target.placement == "everywhere"
        self._sizes = shape_arithmetic(model)
        self._unexcited = {} if self._everywhere else fed_by_zeros(model, profile or {})
        self._weighted = {w.node for layer in layers for w in layer.members}
        if not self._everywhere:
            self._weighted |= {w.bias_node for one in layers for w in one.weights if w.bias_node}

    def obstacle(self, layer: Layer) -> str | None:
        """Why the layer cannot have calibrated ranges, if it cannot."""
        if "fused-products" in self._target.faults and follows_a_matmul(self._nodes[layer.name]):
            return "The target miscomputes two calibrated matmuls of fixed rank 2 in a row."
        if reason := unquantizable(self._nodes[layer.name], self._target):
            return f"Target {self._target.name} takes no QDQ around {reason}."
        found = (self._obstacle(self._group(self._nodes[w.node], True)) for w in layer.weights)
        return next(filter(None, found), None)

    def place(self, calibrated: Mapping[str, int]) -> Placement:
        """Spread integers out from the weighted nodes in `calibrated`, which has their bits."""
        placement, groups = Placement(), {}
        absorbed: set[ir.Node | None] = set()
        for name, node in self._nodes.items():
            if name in calibrated:
                group = self._group(node, weighted=True)
                group.bits = calibrated[name]
            elif node in absorbed or name in self._replaced or not self._has_own_form(name, node):
                continue
            elif reason := self._refusals[name]:
                placement.leave_in_float(node, reason)
                continue
            elif reason := self._obstacle(group := self._group(node, weighted=False)):
                # Tensors far from any calibrated layer are not watched, which is no fault.
                if self._were_seen(group):
                    placement.reasons[name] = reason
                else:
                    placement.leave_in_float(node, _ISOLATED)
                continue
            groups[node] = group
            absorbed.add(group.activation)

        wanted = self._wanted(groups, calibrated)
        made: dict[ir.Value, int] = {}
        default_bits = max(calibrated.values(), default=8)
        for node, group in groups.items():
            name = str(node.name)
            if name not in calibrated:
                fed = [
                    made[v] for v in group.inputs.values() if v in made and v.graph is node.graph
                ]
                if not self._joins(group, node in wanted, bool(fed)):
                    for one in filter(None, (node, group.activation)):
                        placement.leave_in_float(one, _ISOLATED)
                    continue
                group.bits = self._ruled_bits(name) or max(fed, default=default_bits)
            made |= dict.fromkeys(group.outputs.values(), group.bits)
            placement.groups.append(group)
        if self._target.placement == "inputs":
            every, placement.groups = placement.groups, _inputs_only(placement.groups, calibrated)
            marked = {group.node for group in placement.groups}
            for group in every:
                for one in {group.node, group.activation or group.node} - marked:
                    placement.leave_in_float(one, "The target decides its type when it fuses it.")
        return placement

    def _has_own_form(self, name: str, node: ir.Node) -> bool:
        """False for a layer's nodes, and for those that work on sizes or on no floats at all."""
        if node in self._sizes or not any(map(is_float, (*node.inputs, *node.outputs))):
            return False
        return self._everywhere or name not in self._weighted

    @cached_property
    def _refusals(self) -> dict[str, str | None]:
        return {
            name: self._refusal(name, node)
            for name, node in self._nodes.items()
            if self._has_own_form(name, node)
        }

    def _refusal(self, name: str, node: ir.Node) -> str | None:
        """Why the node cannot compute on calibrated integers, whatever its neighbours do."""
        if self._everywhere:
            return "It has no integer form." if is_op(node, *_NEVER_WRAPPED) else None
        choice, operator = self._choices[name], operator_of(node)
        if choice.ruled and not self._ruled_bits(name):
            asked = choice.form or choice.scheme
            more = "" if asked == "float" else ", which needs constant weights"
            return f"A rule asks for {asked}{more}."
        if operator is None:
            return "It has no integer form: the operator table does not list it."
        if operator.channel_axis is not None or (operator.weights and not operator.integer_kernel):
            return why_no_layer(node)
        if node.op_type in self._target.float_operators:
            return f"Target {self._target.name} has no sound integer kernel for it."
        if reason := unquantizable(node, self._target):
            return f"Target {self._target.name} takes no QDQ around {reason}."
        if is_op(node, "Resize") and attribute(node, "mode", "nearest") != "nearest":
            return "It interpolates, and only `nearest` has an integer form."
        if not (operator.integer_kernel or operator.backward) or not is_float(node.outputs[0]):
            return "It has no integer kernel, and follows no layer that could absorb it."
        return None

    def _ruled_bits(self, name: str) -> int | None:
        choice = self._choices[name]
        bits = [FORMS[form].activations.bits for form in choice.forms if form in STATIC_FORMS]
        return bits[0] if choice.ruled and bits else None

    def _group(self, node: ir.Node, weighted: bool) -> Group:
        operator = operator_of(node) or _ANY_OPERATOR
        positions = operator.data
        if positions is None or (operator.weights and not weighted and not is_op(node, "Gather")):
            positions = tuple(range(len(node.inputs)))
        inputs = {i: value for i in positions if (value := operand(node, i)) and is_float(value)}
        outputs = {
            i: value for i, value in enumerate(node.outputs) if is_float(value) and value.name
        }
        group = Group(node, operator, inputs, outputs)
        if operator.absorbs and outputs:
            group.activation = only_reader(outputs[0], *operator.absorbs)
            if group.activation and group.activation.name in self._replaced:
                group.activation = None
            if group.activation:
                outputs[0] = group.activation.outputs[0]
        if weighted and operator.float_output and self._target.float_matmuls:
            group.outputs, group.activation = {}, None
        return group

    def _obstacle(self, group: Group) -> str | None:
        if self._profile is None:
            return None
        widths = []
        for value in (*group.inputs.values(), *group.outputs.values()):
            if is_constant(value):
                continue
            tensor = self._profile.get(str(value.name))
            if tensor is None:
                return f"Calibration never saw a value of {value.name!r}."
            if tensor.unbounded and not (self._everywhere or pads_with_lowest(value.producer())):
                return f"{value.name!r} holds NaN, infinity or a mask, which no range covers."
            if value in self._unexcited and tensor.histogram is not None:
                return (
                    f"The input {self._unexcited[value]!r} was all zeros in calibration, so the "
                    f"range of {value.name!r} is not known."
                )
            width = max(tensor.high, 0) - min(tensor.low, 0)
            if 0 < width < 255 * SMALLEST_SCALE and not self._everywhere:
                return f"The values of {value.name!r} are too small for a float32 scale."
            widths.append((width, value.name))
        if group.operator.range == "shared" and not self._everywhere:
            narrow = [name for width, name in widths if 0 < width < _WIPED_OUT * widths[-1][0]]
            if narrow:
                return f"Sharing one range would wipe out its much smaller operand {narrow[0]!r}."
        return None

    def _were_seen(self, group: Group) -> bool:
        ends = (*group.inputs.values(), *group.outputs.values())
        return all(v.name in (self._profile or ()) or is_constant(v) for v in ends)

    def _wanted(self, groups: Mapping[ir.Node, Group], calibrated: Collection[str]) -> set[ir.Node]:
        """The groups whose results reach a calibrated layer without passing through float."""
        wanted: set[ir.Node] = set()
        needed: set[ir.Value] = set()
        for node, group in reversed(list(groups.items())):
            results = group.outputs.values()
            onward = any(v in needed for v in results) and not any(
                v.is_graph_output() for v in results
            )
            if onward or node.name in calibrated:
                wanted.add(node)
                needed.update(v for v in group.inputs.values() if v.graph is node.graph)
        return wanted

    def _joins(self, group: Group, wanted: bool, fed: bool) -> bool:
        choice = self._choices[str(group.node.name)]
        only_calibrated = all(form in STATIC_FORMS for form in choice.forms)
        if self._everywhere or (only_calibrated and (choice.ruled or is_op(group.node, "TopK"))):
            return True
        # Nothing is lost by quantizing earlier where the same parameters are handed back.
        return wanted and (fed or group.operator.backward)


def computes_floats(node: ir.Node) -> bool:
    """Whether the node makes new float values, rather than moving or converting given ones."""
    operator = operator_of(node)
    moves = operator is not None and operator.range != "observed"
    return any(map(is_float, node.outputs)) and not moves and not is_op(node, "Cast", "If", "Loop")


def _is_in_qdq(node: ir.Node) -> bool:
    return is_op(node, "QuantizeLinear", "DequantizeLinear") or any(
        is_op(other, "DequantizeLinear") for other in node.predecessors()
    )


def pads_with_lowest(node: ir.Node | None) -> bool:
    """Whether the node pads with minus infinity, for a maximum. Any low value then does as well."""
    value = constant(operand(node, 2)) if node and is_op(node, "Pad") else None
    return value is not None and value.size == 1 and bool(value < -FILLER)


def _inputs_only(groups: list[Group], calibrated: Collection[str]) -> list[Group]:
    """The runtime fuses forwards by itself, and needs only a residual branch marked besides."""
    results = {v for g in groups if g.node.name in calibrated for v in g.outputs.values()}
    kept = []
    for group in groups:
        inputs = group.inputs
        if group.node.name not in calibrated:
            fused = next((i for i, value in inputs.items() if value in results), None)
            if not is_op(group.node, "Add") or fused is None:
                continue
            inputs = {i: v for i, v in inputs.items() if i != fused and not is_constant(v)}
        kept.append(Group(group.node, group.operator, inputs, {}, None, group.bits))
    return kept
