"""Profiling: ranges and histograms of a float model's tensors, whatever recipe comes later."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

import onnx_ir as ir

from quantry.catalog.operators import REARRANGING
from quantry.engine.calibration.patches import without_padding
from quantry.engine.calibration.statistics import TensorObserver, TensorProfile
from quantry.engine.calibration.sweep import Sweep, View
from quantry.engine.calibration.taps import visible_values
from quantry.engine.compute.checkpoints import NOWHERE, Checkpoints
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.inspect import is_op, only_reader, source
from quantry.engine.graph.layer_finding import operator_of
from quantry.engine.graph.scale_groups import channel_axes
from quantry.engine.tensors.arrays import Array

Profile = Mapping[str, TensorProfile]


def quantizable_tensors(model: ir.Model) -> list[str]:
    """Every float tensor, but for those that vanish into the activation after them."""

    def is_absorbed(value: ir.Value) -> bool:
        node = value.producer()
        operator = operator_of(node) if node else None
        return bool(operator and operator.absorbs and only_reader(value, *operator.absorbs))

    return [str(value.name) for value in visible_values(model.graph) if not is_absorbed(value)]


def observe(
    model: ir.Model,
    names: Collection[str],
    samples: Samples,
    context: Context,
    advance: Callable[[float], None],
    saved: Checkpoints = NOWHERE,
) -> Profile:
    """Run the samples, and profile each of the named tensors that had a value."""
    if not names:
        return {}
    axes = channel_axes(model)
    origins = _origins(model, names, axes)

    def study(view: View) -> dict[str, TensorProfile]:
        observers = {name: TensorObserver(axes.get(name)) for name in view.names}
        for done, _ in enumerate(view.each(lambda _, seen, mask: watch(observers, seen, mask)), 1):
            view.advance(done / len(samples))
        return finished(observers)

    sweep = Sweep(model, samples, context, advance, saved.given("profile"))
    by_block = sweep.study({name for name in names if name not in origins}, study)
    found = {name: profile for profiles in by_block for name, profile in profiles.items()}
    found |= {name: replace(found[o], channels=None) for name, o in origins.items() if o in found}
    return {name: found[name] for name in names if name in found}


def _origins(
    model: ir.Model, names: Collection[str], by_channel: Collection[str]
) -> dict[str, str]:
    """The tensors that need no tap, each with the watched one whose values it rearranges."""
    wanted, origins = set(names), dict[str, str]()
    for node in model.graph.all_nodes():
        if is_op(node, *REARRANGING) and source(node).graph is node.graph:
            given, made = str(source(node).name), str(node.outputs[0].name)
            if wanted.issuperset((given, made)) and made not in by_channel:
                origins[made] = origins.get(given, given)
    return origins


def watch(
    observers: Mapping[str, TensorObserver], seen: Mapping[str, list[Array]], mask: Array | None
) -> None:
    """Show one run's tensors to their observers, without the padding that `mask` marks."""
    for name, observer in observers.items():
        for array in seen.get(name, ()):
            observer.add(array if observer.has_channels_first else without_padding(array, mask))


def finished(observers: Mapping[str, TensorObserver]) -> dict[str, TensorProfile]:
    """The profiles of the observers that saw any value."""
    return {name: found for name, observer in observers.items() if (found := observer.result())}
