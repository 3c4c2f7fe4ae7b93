"""Layers that apply the same weights to different inputs, as in an unrolled or recursive model.

The file holds such weights once only if every use rounds them alike, so they are solved from
the same statistics and take the same form.
"""

from collections.abc import Hashable, Iterable

import numpy as np

from quantry.engine.graph.layers import Layer

# Weights are compared whole only if so many of their first values agree. It affects only speed.
_SAMPLED_VALUES = 64


def families(layers: Iterable[Layer]) -> list[list[Layer]]:
    """Group the layers that have the same weights. Most are alone in their group."""
    alike: dict[Hashable, list[list[Layer]]] = {}
    found = []
    for layer in layers:
        candidates = alike.setdefault(_likeness(layer), [])
        family = next((one for one in candidates if _same_weights(one[0], layer)), None)
        if family is None:
            candidates.append(family := [])
            found.append(family)
        family.append(layer)
    return found


def sharing_layers(layers: Iterable[Layer]) -> set[Layer]:
    """The layers whose weights some other layer has too."""
    return {layer for family in families(layers) if len(family) > 1 for layer in family}


def _likeness(layer: Layer) -> Hashable:
    samples = tuple((w.order, w.stored.flat[:_SAMPLED_VALUES].tobytes()) for w in layer.weights)
    return layer.op, layer.groups, layer.input is None, samples


def _same_weights(first: Layer, second: Layer) -> bool:
    pairs = zip(first.weights, second.weights, strict=True)
    return all(np.array_equal(ours.stored, theirs.stored) for ours, theirs in pairs)
