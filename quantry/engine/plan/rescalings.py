"""Choosing, as data, the rescalings of channels that make a model round better in static forms."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx_ir as ir

from quantry.engine.algorithms.activation_params import is_symmetric
from quantry.engine.algorithms.equalisation.rescaling import Rescaling, rescale_channels
from quantry.engine.algorithms.equalisation.scales import equalising_factors
from quantry.engine.algorithms.per_channel_emulation import column_factors, shrink_columns
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.taps import visible_values
from quantry.engine.graph.inspect import rank, source
from quantry.engine.graph.layer_finding import operator_of
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.graph.scale_groups import ScaleGroup, scale_groups
from quantry.engine.graph.sharing import sharing_layers
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.options import asked_forms, calibrated_bits, possible_forms
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class Rescalings:
    """Changes to a model's weights that leave its outputs as they are."""

    equalised: Mapping[ScaleGroup, Rescaling] = field(default_factory=dict)
    shrunk_columns: Mapping[Weight, Array] = field(default_factory=dict)
    """For per-channel emulation: what each column of an equalised weight is divided by."""

    def apply(self, model: ir.Model) -> ir.Model:
        """A copy of the model with these changes. The same model always gives the same names."""
        copy = model.clone()
        rescale_channels(copy, self.equalised)
        shrink_columns(copy, self.shrunk_columns)
        return copy


@dataclass(frozen=True)
class RescaledModel:
    """A prepared model as some rescalings leave it, which is what the planner reasons about."""

    model: ir.Model
    rescalings: Rescalings = field(default_factory=Rescalings)
    factors: Mapping[str, Array] = field(default_factory=dict)
    """What each changed tensor is multiplied by, shaped to broadcast against it."""
    changed: frozenset[str] = frozenset()
    """The tensors whose ranges the prepared model's profile does not give, and that need one."""

    @property
    def digest(self) -> list[tuple[str, int]]:
        """Equal for equal rescalings of one model."""
        return sorted((name, zlib.crc32(one.tobytes())) for name, one in self.factors.items())


def equalisable_groups(
    model: ir.Model, layers: Sequence[Layer], constraints: Constraints
) -> list[ScaleGroup]:
    """The groups of tensors that are quantized by calibrated ranges, and free to be rescaled."""
    nodes = {node.name: node for node in model.graph.all_nodes()}
    layers = [one for one in layers if one.name not in constraints.binarisation.layers]
    fixed = {name for layer in sharing_layers(layers) for name in layer.nodes}
    fixed.update(constraints.binarisation.upstream)

    def is_calibrated(layer: Layer) -> bool:
        return _is_calibrated(layer, model, constraints)

    def can_take_a_mul(layer: Layer) -> bool:
        """Not between integer kernels, nor before a Conv that a search may leave in float."""
        choice, before = constraints.choices[layer.name], source(nodes[layer.name]).producer()
        if constraints.target.placement == "everywhere" or not is_calibrated(layer):
            return False
        settled = choice.scheme != "auto" and not choice.form
        return not layer.window or (settled and not (before and operator_of(before)))

    def is_wanted(group: ScaleGroup) -> bool:
        touched = [one.name for one in group.readers] + [one.node for one in group.writers]
        if any(name in fixed or constraints.choices[name].scheme == "float" for name in touched):
            return False
        if group.is_free:
            return any(map(is_calibrated, group.readers))
        return all(map(can_take_a_mul, group.readers))

    return list(filter(is_wanted, scale_groups(model, layers)))


def choose_rescalings(
    prepared: ir.Model, groups: Sequence[ScaleGroup], profile: Profile, constraints: Constraints
) -> RescaledModel:
    """Equalise these groups where that helps, and emulate per-channel scales where needed."""
    model, equalised = prepared.clone(), equalising_factors(groups, profile)
    origins = rescale_channels(model, equalised)
    factors = _equalised_tensors(model, equalised, origins)
    ranges = {**profile, **{new: profile[old] for new, old in origins.items() if old in profile}}
    changed = {name for name in factors if name in ranges}

    columns = _shrunk_columns(model, ranges, constraints.covering(model))
    for weight, shrunk in shrink_columns(model, columns).items():
        for name in filter(None, (shrunk, weight.before_bias)):
            factors[name] = factors.get(name, 1) / columns[weight]
            changed.add(name)
    return RescaledModel(model, Rescalings(equalised, columns), factors, frozenset(changed))


def _is_calibrated(layer: Layer, model: ir.Model, constraints: Constraints) -> bool:
    """Forms that rules pin are not looked at, so that a search's recipe gives the same factors."""
    possible = possible_forms(layer, constraints, model.opset_imports[""])
    forms = asked_forms(replace(constraints.choices[layer.name], form=None), possible)
    return bool(calibrated_bits(forms)) and "dynamic" not in forms


def _equalised_tensors(
    model: ir.Model, equalised: Mapping[ScaleGroup, Rescaling], origins: Mapping[str, str]
) -> dict[str, Array]:
    """The factors of each tensor that equalisation changes or adds."""
    ranks = {value.name: rank(value) or 2 for value in visible_values(model.graph)}
    found = {}
    for group, change in equalised.items():
        added = [new for new, old in origins.items() if old in group.tensors]
        for name in group.tensors if group.is_free else added:
            spatial = ranks.get(name, 2) - 2 if group.axis == 1 else 0
            found[name] = change.factors.reshape(-1, *[1] * spatial)
        # A matmul's result before its bias moves with the columns, and with a shift of its input.
        found |= {w.before_bias: change.factors for w in group.writers if w.before_bias}
        if change.shift is not None:
            for weight in (w for layer in group.readers for w in layer.weights):
                if weight.before_bias:
                    found.setdefault(weight.before_bias, np.ones(1))
    return found


def _shrunk_columns(
    model: ir.Model, profile: Profile, constraints: Constraints
) -> dict[Weight, Array]:
    """The factors for the matmuls whose one weight scale would be much too coarse."""
    if constraints.target.per_channel.issuperset(("Gemm", "MatMul")):
        return {}
    layers = constraints.layers(model)
    steps = 127 if is_symmetric(constraints.default.symmetry, 0) else 255
    coarse = "int16" not in constraints.target.forms
    shared, columns = sharing_layers(layers), {}
    for layer in layers:
        alone = layer.is_matmul and not layer.table and layer not in shared
        if not (alone and layer.input in profile and _is_calibrated(layer, model, constraints)):
            continue
        for weight in layer.weights:
            results = filter(None, map(profile.get, (weight.output, str(weight.before_bias))))
            movable = all(one.histogram and not one.unbounded for one in results)
            if movable and (found := column_factors(weight, steps, coarse)) is not None:
                columns[weight] = found
    return columns
