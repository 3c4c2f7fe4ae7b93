"""From a prepared model and its calibration samples to a planner.

There are two passes over the samples. The first finds ranges, from which rescalings are chosen. The
second finds each layer's Hessian, and the ranges of the rescaled tensors, on a rescaled copy.
"""

from collections.abc import Iterable, Sequence

import onnx_ir as ir

from quantry.catalog.forms import BINARY_FORMS, FLOAT_FORMS, forms_where
from quantry.engine.calibration.hessians import InputStatistics, gather_input_statistics
from quantry.engine.calibration.mixed_batches import ONE_RANGE_A_BATCH, mixes_loudness
from quantry.engine.calibration.observe import Profile, observe, quantizable_tensors
from quantry.engine.calibration.sweep import Sweep
from quantry.engine.calibration.taps import visible_values
from quantry.engine.calibration.workload import TimedRun, workloads
from quantry.engine.compute.checkpoints import NOWHERE, Checkpoints
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.scale_groups import ScaleGroup
from quantry.engine.graph.sharing import sharing_layers
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.options import Options, find_options, restricted, widest_placement
from quantry.engine.plan.placement import Placer
from quantry.engine.plan.planner import Planner
from quantry.engine.plan.rescalings import RescaledModel, choose_rescalings, equalisable_groups


def make_planner(
    prepared: ir.Model,
    constraints: Constraints,
    samples: Samples,
    profile: Profile | None,
    runs: Sequence[TimedRun],
    context: Context,
    saved: Checkpoints = NOWHERE,
) -> Planner:
    """Observe the model, which is left as it is. It should be fast on `runs`."""
    rescaled, statistics = RescaledModel(prepared), dict[str, InputStatistics]()
    if samples:
        options = find_options(prepared, constraints, profile).options
        groups = equalisable_groups(prepared, list(options), constraints)
        if profile is None:
            advance = context.stage("profile", 0.1, 0.25)
            names = _needed_tensors(prepared, options, groups, constraints)
            profile = observe(prepared, names, samples, context, advance, saved)

        advance = context.stage("correlate", 0.25, 0.5)
        rescaled = choose_rescalings(prepared, groups, profile, constraints)
        constraints = constraints.covering(rescaled.model)
        layers = _rounded_layers(find_options(rescaled.model, constraints, None).options)
        # Whatever is saved from here on holds only for weights that are rescaled in this very way.
        saved = saved.given(rescaled.digest)
        sweep = Sweep(rescaled.model, samples, context, advance, saved)
        found, changed = gather_input_statistics(sweep, layers, rescaled.changed)
        statistics = {layer.name: one for layer, one in found.items()}
        profile = {**profile, **changed}
    elif profile:
        statistics = _statistics_in(profile, constraints.layers(prepared), context)

    open_forms = find_options(rescaled.model, constraints, profile or {})
    # With no statistics, no channel is known to be an outlier, or to be worth spreading out.
    plain = forms_where(lambda row: not (row.outliers or row.mixed))
    options = {
        layer: [form for form in forms if layer.name in statistics or form in plain] or forms
        for layer, forms in open_forms.options.items()
    }
    if samples and mixes_loudness(prepared, samples):
        options = restricted(options, lambda form: form not in ONE_RANGE_A_BATCH)
    return Planner(
        prepared,
        rescaled,
        constraints,
        options,
        open_forms.reasons,
        profile or {},
        {layer: statistics[layer.name] for layer in options if layer.name in statistics},
        workloads(rescaled.model, list(options), runs, context),
        algebra=context.algebra,
        saved=saved,
    )


def _rounded_layers(options: Options) -> list[Layer]:
    """The layers that may be solved by GPTQ, and so need a Hessian."""
    unsolved = {*FLOAT_FORMS, *BINARY_FORMS, "fp8"}
    return [layer for layer, forms in options.items() if not unsolved.issuperset(forms)]


def _needed_tensors(
    model: ir.Model, options: Options, groups: Sequence[ScaleGroup], constraints: Constraints
) -> list[str]:
    """Only the tensors that this recipe can use are worth observing."""
    if any("fp16" in forms for forms in options.values()):
        return quantizable_tensors(model)
    widest = widest_placement(Placer(model, options, constraints, None), options)
    equalised = {name for one in groups for name in one.tensors}
    needed = widest.read | widest.written | equalised.intersection(quantizable_tensors(model))
    needed |= {str(layer.input) for layer, forms in options.items() if "fp8" in forms}
    if needed:  # the inputs show whether a state was left at zero, and how loud each sample is
        needed |= {str(value.name) for value in model.graph.inputs}
    return [str(value.name) for value in visible_values(model.graph) if value.name in needed]


def _statistics_in(
    profile: Profile, layers: Iterable[Layer], context: Context
) -> dict[str, InputStatistics]:
    """The little that a profile says about each layer's input, for a job with no samples."""
    found, layers = {}, list(layers)
    for layer in set(layers) - sharing_layers(layers):
        tensor = profile.get(str(layer.input))
        channels = tensor.channels if tensor else None
        if channels and len(channels.lows) == layer.channels:
            found[layer.name] = InputStatistics.of_profile(channels, layer.taps)
    if found:
        context.warn(
            "steps_need_samples",
            "Equalisation and GPTQ were skipped, because they need calibration samples and a "
            "profile holds none. Give the data too for less error.",
        )
    return found
