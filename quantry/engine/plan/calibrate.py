"""From a prepared model and its calibration samples to a planner: place, observe, equalise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from quantry.catalog.forms import FLOAT_FORMS, Form
from quantry.catalog.targets import Target
from quantry.engine.algorithms.activation_params import is_symmetric
from quantry.engine.algorithms.equalisation.rescaling import rescale_channels
from quantry.engine.algorithms.equalisation.scales import equalising_gains
from quantry.engine.algorithms.per_channel_emulation import column_sizes, level_columns
from quantry.engine.calibration.hessians import InputStatistics, gather_input_statistics
from quantry.engine.calibration.observe import Profile, finished, observe, quantizable_tensors
from quantry.engine.calibration.statistics import TensorObserver, TensorProfile
from quantry.engine.calibration.taps import visible_values
from quantry.engine.calibration.workload import workloads
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.inspect import rank, source
from quantry.engine.graph.layers import Layer, Weight, find_layers, operator_of
from quantry.engine.graph.scale_groups import ScaleGroup, scale_groups
from quantry.engine.graph.sharing import sharing_layers
from quantry.engine.plan.choices import Choice, Choices
from quantry.engine.plan.options import (
    Options,
    calibrated_bits,
    open_forms,
    possible_forms,
    without_calibrated,
)
from quantry.engine.plan.placement import Placer
from quantry.engine.plan.planner import Planner, widest_placement
from quantry.engine.tensors.arrays import Array, Feed

_SLIGHT_SHARE = 0.01
_ANY_RANGE = TensorProfile(-1, 1)


class Calibrator:
    """Owns the model, whose channels it may rescale."""

    def __init__(
        self, model: ir.Model, target: Target, default: Choice, choices: Choices, context: Context
    ) -> None:
        self._model, self._target, self._default = model, target, default
        self._choices, self._context = dict(choices), context

    def calibrate(self, samples: Samples, profile: Profile | None, feed: Feed | None) -> Planner:
        """`feed` is the run that the model should be fast on."""
        model, context = self._model, self._context
        options = self._options(profile, before_profiling=profile is None)
        groups = self._equalisable(list(options)) if samples else []
        if profile is None:
            advance = context.stage("profile", 0.1, 0.25)
            names = self._needed(options, groups) if samples else []
            profile = observe(model, names, samples, context, advance)

        advance = context.stage("correlate", 0.25, 0.5)
        gains = self._equalise(groups, profile)
        # A rescaled tensor is watched again. Until then, its old entry says that it has a range.
        stand_ins = {name: profile[old] for name, (old, _) in gains.items() if old in profile}
        profile = {**profile, **stand_ins}
        factors = {name: gain for name, (_, gain) in gains.items()}
        sizes = self._column_sizes(profile) if samples else {}
        for weight, levelled in level_columns(model, sizes).items():
            for name in filter(None, (levelled, weight.product)):
                stand_ins[name] = _ANY_RANGE
                factors[name] = factors.get(name, 1) / sizes[weight]
        observers = {name: TensorObserver(None) for name in stand_ins}
        profile = {**profile, **stand_ins}
        for node in model.graph.all_nodes():
            self._choices.setdefault(str(node.name), self._default)
        options = self._options(profile)
        if samples:
            layers = [one for one, forms in options.items() if set(forms) - set(FLOAT_FORMS)]
            moments = gather_input_statistics(model, layers, samples, observers, context, advance)
            profile = {**profile, **finished(observers)}
        else:
            moments = self._moments_in(profile, options)
        for layer in options.keys() - moments.keys():  # with no statistics, no outlier is known
            options[layer] = [f for f in options[layer] if "outliers" not in f] or options[layer]
        work = workloads(model, list(options), feed, context)
        return Planner(
            model,
            self._target,
            self._default,
            self._choices,
            options,
            profile,
            moments,
            factors,
            work,
            frozenset(weight.node for weight in sizes),
        )

    def _options(
        self, profile: Profile | None, before_profiling: bool = False
    ) -> dict[Layer, list[Form]]:
        model, target, choices = self._model, self._target, self._choices
        layers = find_layers(model, choices.__getitem__)
        placer = Placer(model, layers, target, choices, None if before_profiling else profile)
        options, total = {}, sum(layer.size for layer in layers)
        for layer in layers:
            possible = possible_forms(layer, choices[layer.name], target, model.opset_imports[""])
            if calibrated_bits(possible) and placer.obstacle(layer):
                possible = without_calibrated(possible)
            options[layer] = open_forms(choices[layer.name], possible)
            # Such a table, of positions say, adds its error to every token and saves nothing.
            is_slight = layer.size < _SLIGHT_SHARE * total and not choices[layer.name].ruled
            if options[layer] == ["int8-rows"] and is_slight and "fp16-folded" in possible:
                options[layer] = ["fp16-folded"]

        # A range taken at run time beats a calibrated one, unless the input is quantized anyway.
        in_integers = widest_placement(placer, options).after_convolutions
        for layer, forms in options.items():
            tensor = (profile or {}).get(str(layer.input))
            if tensor and tensor.histogram is None and "static" in forms:  # the user set its range
                options[layer] = ["static"]
            elif "dynamic" in forms and layer.input not in in_integers:
                options[layer] = without_calibrated(forms)
        return options

    def _needed(self, options: Options, groups: Sequence[ScaleGroup]) -> list[str]:
        """Only the tensors that this recipe can use are worth watching."""
        if any("fp16" in forms for forms in options.values()):
            return quantizable_tensors(self._model)
        placer = Placer(self._model, options, self._target, self._choices, None)
        widest = widest_placement(placer, options)
        needed = widest.read | widest.written | {name for one in groups for name in one.tensors}
        usable = {*quantizable_tensors(self._model), *widest.read}
        return [str(v.name) for v in visible_values(self._model.graph) if v.name in needed & usable]

    def _is_calibrated(self, layer: Layer) -> bool:
        """Forms that rules pin are not looked at, so a search's recipe gives the same gains."""
        choice = self._choices[layer.name]
        possible = possible_forms(layer, choice, self._target, self._model.opset_imports[""])
        forms = open_forms(replace(choice, form=None), possible)
        return bool(calibrated_bits(forms)) and "dynamic" not in forms

    def _equalisable(self, layers: list[Layer]) -> list[ScaleGroup]:
        nodes = {node.name: node for node in self._model.graph.all_nodes()}
        shared = {name for layer in sharing_layers(layers) for name in layer.nodes}

        def can_take_a_mul(layer: Layer) -> bool:
            """Not between integer kernels, nor before a Conv that a search may leave in float."""
            choice, before = self._choices[layer.name], source(nodes[layer.name]).producer()
            if self._target.placement == "everywhere" or not self._is_calibrated(layer):
                return False
            settled = choice.scheme != "auto" and not choice.form
            return not layer.window or (settled and not (before and operator_of(before)))

        def is_wanted(group: ScaleGroup) -> bool:
            touched = [one.name for one in group.readers] + [one.node for one in group.writers]
            if any(name in shared or self._choices[name].scheme == "float" for name in touched):
                return False
            if group.is_free:
                return any(map(self._is_calibrated, group.readers))
            return all(map(can_take_a_mul, group.readers))

        return list(filter(is_wanted, scale_groups(self._model, layers)))

    def _equalise(
        self, groups: Sequence[ScaleGroup], profile: Profile
    ) -> dict[str, tuple[str, Array]]:
        """For each tensor that is now scaled: the one that it was made from, and the gains."""
        gains = equalising_gains(groups, profile)
        added = rescale_channels(self._model, gains)
        ranks = {value.name: rank(value) or 2 for value in visible_values(self._model.graph)}
        scaled = {}
        for group, change in gains.items():
            pairs = [(name, name) for name in group.tensors] if group.is_free else added.items()
            for name, old in pairs:
                if old in group.tensors:
                    spatial = ranks.get(name, 2) - 2 if group.axis == 1 else 0
                    scaled[name] = old, change.gains.reshape(-1, *[1] * spatial)
            # A product before its bias moves with the columns, and with a shift of its input.
            scaled |= {w.product: (w.product, change.gains) for w in group.writers if w.product}
            if change.shift is not None:
                for weight in (w for layer in group.readers for w in layer.weights):
                    if weight.product:
                        scaled.setdefault(weight.product, (weight.product, np.ones(1)))
        return scaled

    def _column_sizes(self, profile: Profile) -> dict[Weight, Array]:
        """For the products that are worth levelling."""
        if self._target.per_channel.issuperset(("Gemm", "MatMul")):
            return {}
        layers = find_layers(self._model, self._choices.__getitem__)
        steps = 127 if is_symmetric(self._default.symmetry, 0) else 255
        coarse = "int16" not in self._target.forms
        shared, sizes = sharing_layers(layers), {}
        for layer in layers:
            alone = layer.is_matmul and not layer.table and layer not in shared
            if not (alone and layer.input in profile and self._is_calibrated(layer)):
                continue
            for weight in layer.weights:
                results = filter(None, map(profile.get, (weight.output, str(weight.product))))
                movable = all(one.histogram and not one.unbounded for one in results)
                if movable and (found := column_sizes(weight, steps, coarse)) is not None:
                    sizes[weight] = found
        return sizes

    def _moments_in(self, profile: Profile, options: Options) -> dict[Layer, InputStatistics]:
        found = {}
        for layer in options.keys() - sharing_layers(options):
            tensor = profile.get(str(layer.input))
            channels = tensor.channels if tensor else None
            if channels and len(channels.lows) == layer.channels:
                found[layer] = InputStatistics.of_profile(channels, layer.taps)
        if found:
            self._context.warn(
                "steps_need_samples",
                "Equalisation and error-feedback rounding were skipped: they need samples to "
                "calibrate on, which a profile does not hold. Give the data too for less error.",
            )
        return found
