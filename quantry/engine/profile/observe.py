"""Profiling: ranges and histograms of a float model's tensors, whatever recipe comes later."""

from collections.abc import Callable, Collection, Mapping

import onnx_ir as ir

from quantry.engine.arrays import Array
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.graph.inspect import only_reader
from quantry.engine.graph.layers import operator_of
from quantry.engine.graph.scale_groups import channel_axes
from quantry.engine.parallel import ordered_map
from quantry.engine.profile.patches import mask_of, without_padding
from quantry.engine.profile.statistics import TensorObserver, TensorProfile
from quantry.engine.profile.taps import Taps, visible_values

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
) -> Profile:
    if not names:
        return {}
    axes = channel_axes(model)
    observers = {name: TensorObserver(axes.get(name)) for name in names}
    taps = Taps(model, observers, context)

    def run(index: int) -> None:
        feed = samples[index].feed
        watch(observers, taps.run(feed), mask_of(feed))

    threads = taps.threads(samples[0].feed)
    for done, _ in enumerate(ordered_map(run, range(len(samples)), threads), 1):
        advance(done / len(samples))
    return finished(observers)


def watch(
    observers: Mapping[str, TensorObserver], seen: Mapping[str, list[Array]], mask: Array | None
) -> None:
    for name, observer in observers.items():
        for array in seen.get(name, ()):
            observer.add(array if observer.has_channels_first else without_padding(array, mask))


def finished(observers: Mapping[str, TensorObserver]) -> dict[str, TensorProfile]:
    return {name: found for name, observer in observers.items() if (found := observer.result())}
