"""Choosing the factors that let the channels of a calibrated tensor share its range evenly."""

from collections.abc import Sequence

import numpy as np

from quantry.engine.algorithms.equalisation.rescaling import Rescaling
from quantry.engine.algorithms.gptq.fitting import GPTQ_RESIDUAL_SHARE
from quantry.engine.algorithms.scale_migration import (
    SAMPLED_COLUMNS,
    RoundingNoise,
    migration_factors,
    total_noise,
)
from quantry.engine.algorithms.weight_params import usable_levels
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.statistics import ChannelStatistics
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.scale_groups import ScaleGroup
from quantry.engine.tensors.arrays import Array

# All of these are judgements. First, the share of the noise that may remain, for factors that cost
# nothing and for those that need a Mul.
_WORTH_FOLDING = 0.85
_WORTH_MULTIPLYING = 0.6
# A channel that was quiet in calibration is taken to reach this share of a typical channel's peak.
_QUIETEST = 0.5
# From this ratio of its root mean square to its peak, a channel's peak is believed.
_STEADY_ONE_SIDED, _STEADY_TWO_SIDED = 0.3, 0.15


def equalising_factors(
    groups: Sequence[ScaleGroup], profile: Profile
) -> dict[ScaleGroup, Rescaling]:
    """Choose a rescaling for each group where one is predicted to help."""
    found = ((group, _rescaling(group, profile)) for group in groups)
    return {group: factors for group, factors in found if factors is not None}


def _rescaling(group: ScaleGroup, profile: Profile) -> Rescaling | None:
    channels = {}
    for name in group.tensors:
        if tensor := profile.get(name):
            if tensor.histogram is None or tensor.unbounded:  # a range set by the user stands
                return None
            if tensor.channels and len(tensor.channels.lows) == group.readers[0].channels:
                channels[name] = tensor.channels
    if any(layer.input not in channels for layer in group.readers):
        return None

    costs: dict[str | None, Array] = {}
    weights = []
    for layer in group.readers:
        by_tap = _by_channel(layer)
        energy = np.einsum("tcn,tcn->c", by_tap, by_tap).astype(np.float64)
        variance = np.square(channels[str(layer.input)].deviations, dtype=np.float64)
        signal = variance @ energy + 1e-30  # so that each reader counts by its own SQNR
        costs[layer.input] = costs.get(layer.input, 0) + energy / signal
        if layer.groups == 1:
            some = by_tap[..., :: max(1, by_tap.shape[2] // SAMPLED_COLUMNS)]
            cost = (
                GPTQ_RESIDUAL_SHARE * variance * layer.taps * by_tap.shape[2] / usable_levels() ** 2
            )
            weights.append(RoundingNoise(np.abs(some).max(0).T, cost / signal))
    onward: Array = np.mean(list(costs.values()), axis=0)

    def terms(shift: Array | float) -> list[RoundingNoise]:
        return [_activations(one, shift, costs.get(name, onward)) for name, one in channels.items()]

    shifts: list[Array | None] = [None]
    biased = all(w.bias is not None for layer in group.readers for w in layer.weights)
    fixed = any(layer.window or layer.is_non_negative for layer in group.readers)
    if biased and not group.is_free and not fixed:
        shifts += [(one.lows + one.highs) / 2 for one in channels.values()]
    best, least = None, total_noise(terms(0), weights)
    least *= _WORTH_FOLDING if group.is_free else _WORTH_MULTIPLYING
    for shift in shifts:
        activations = terms(0 if shift is None else shift)
        factors = migration_factors(activations, weights)
        if (noise := total_noise(activations, weights, factors)) < least:
            best, least = Rescaling(factors, shift), _WORTH_FOLDING * noise
    return best


def _by_channel(layer: Layer) -> Array:
    """The weights as [taps, input channels, the outputs that each feeds]."""
    matrix = np.hstack([weight.matrix() for weight in layer.weights])
    split = matrix.reshape(layer.taps, layer.channels // layer.groups, layer.groups, -1)
    return split.transpose(0, 2, 1, 3).reshape(layer.taps, layer.channels, -1)


def _activations(channels: ChannelStatistics, shift: Array | float, cost: Array) -> RoundingNoise:
    """A channel that seldom fires has not shown its peak, so that is drawn towards the tensor's.

    Taken at its word, such a channel is scaled far up, and then clips on the first sample that
    does excite it.
    """
    lows, highs = channels.lows - shift, channels.highs - shift
    peaks = np.maximum(highs, -lows)
    peaks = np.maximum(peaks, _QUIETEST * np.median(peaks[peaks > 0]) if peaks.any() else 1)
    one_sided = lows.min() >= 0
    steadiness = np.hypot(channels.means - shift, channels.deviations) / peaks
    trust = np.minimum(steadiness / (_STEADY_ONE_SIDED if one_sided else _STEADY_TWO_SIDED), 1)
    peaks = peaks**trust * peaks.max() ** (1 - trust)
    return RoundingNoise(peaks[None], cost / (255 if one_sided else 127.5) ** 2)
