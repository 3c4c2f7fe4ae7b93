"""What each layer is packed as: just what it was trained to be, or the nearest to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from quantry.catalog.forms import BINARY_FORMS, FORMS, Form
from quantry.engine.algorithms.binarisation import fitting as fitting
from quantry.engine.algorithms.binarisation.candidates import AT_AN_EDGE, BinaryCandidate
from quantry.engine.algorithms.binarisation.quantizers import Quantizer, past_clips
from quantry.engine.algorithms.binarisation.watch import Seen
from quantry.engine.calibration.observe import Profile
from quantry.engine.graph.inspect import source
from quantry.engine.packed.layer import BinaryLayer, pack_bits
from quantry.engine.packed.matching import sliding_of

UNSEEN = "Neither the samples nor a profile show its input, so it has no thresholds."
# Of the largest input: a few roundings of float32.
_EXACT = 1e-6


class Unpackable(Exception):
    """A layer cannot have one-bit weights. The message is the reason that the report gives."""


@dataclass(frozen=True)
class PackedLayer:
    """A layer with one-bit weights, ready to be written."""

    binary: BinaryLayer
    input: str
    """The tensor that its thresholds are compared with, which comes before a trained quantizer."""
    is_lossless: bool
    noise: float
    """The squared error in a row of its output, where calibration rows showed it."""
    steps: tuple[str, ...]
    parameters: Mapping[str, int | float | str]

    @property
    def form(self) -> Form:
        """The form whose activations have as many bits as its levels."""
        bits = self.binary.levels.bits
        return next(name for name in BINARY_FORMS if FORMS[name].activations.bits == bits)


@dataclass(frozen=True)
class _Fit:
    quantizer: Quantizer
    filters: fitting.Filters
    zeros: Mapping[str, int] = field(default_factory=dict)
    is_lossless: bool = False


def pack_layer(candidate: BinaryCandidate, seen: Seen, profile: Profile) -> PackedLayer:
    """Keep a trained layer as it is, or fit a float one. Raises `Unpackable` if neither works."""
    fit = _keep(candidate, seen) if candidate.is_trained else _solve(candidate, seen, profile)
    levels, unit = fit.quantizer.levels, fit.quantizer.unit
    return PackedLayer(
        _binary_layer(candidate, fit),
        str(past_clips(fit.quantizer.input, levels.thresholds).name),
        fit.is_lossless,
        fit.filters.noise,
        steps=() if candidate.is_trained or fit.is_lossless else ("bias-correction",),
        parameters={
            "weight_bits": 1,
            "activation_bits": levels.bits,
            "offset": levels.thresholds[0],
            "step": levels.step * unit,
            "lowest": levels.low * unit,
            "lossless": "yes" if fit.is_lossless else "no",
            **fit.zeros,
        },
    )


def _binary_layer(candidate: BinaryCandidate, fit: _Fit) -> BinaryLayer:
    layer, filters = candidate.layer, fit.filters
    kernel = layer.window.kernel if layer.window else ()
    shape = (-1, *(1, 1, *kernel)[-2:], layer.channels)
    binary = BinaryLayer(
        pack_bits((layer.weights[0].matrix() > 0).T.reshape(shape)),
        layer.channels,
        fit.quantizer.levels,
        filters.scale.astype(np.float32),
        filters.bias.astype(np.float32),
        sliding_of(candidate.node, len(kernel)),
        len(kernel),
    )
    if not binary.is_exact:
        raise Unpackable("Its sums would be too large for float32 to hold exactly.")
    if binary.sliding.is_disputed(binary.kernel):
        raise Unpackable("Runtimes disagree on SAME padding with its strides. Give it `pads`.")
    return binary


def _keep(candidate: BinaryCandidate, seen: Seen) -> _Fit:
    """A trained layer as it is."""
    quantizer, magnitudes = candidate.quantizer, candidate.magnitudes
    assert quantizer is not None and magnitudes is not None
    zeros = {"exact_zeros": seen.zeros[candidate.layer]} if candidate.layer in seen.zeros else {}
    if count := _zero_weights(candidate):
        if not candidate.bits:
            raise Unpackable(f"{count} of its weights are exactly 0, which one bit cannot hold.")
        zeros["zero_weights"] = count
    if candidate.bits == 2 or (candidate.bits is None and seen.zeros[candidate.layer]):
        quantizer = quantizer.in_two_bits()
    is_lossless = not count and not (quantizer.with_ties and seen.zeros[candidate.layer])
    filters = fitting.Filters(magnitudes * quantizer.unit, candidate.bias)
    return _Fit(quantizer, filters, zeros, is_lossless)


def _zero_weights(candidate: BinaryCandidate) -> int:
    """A filter that is all zeros has a scale of zero, and loses nothing."""
    matrix = candidate.layer.weights[0].matrix()
    return int(np.count_nonzero((matrix == 0) & matrix.any(axis=0)))


def _solve(candidate: BinaryCandidate, seen: Seen, profile: Profile) -> _Fit:
    assert candidate.bits is not None
    layer, matrix = candidate.layer, candidate.layer.weights[0].matrix()
    rows, tensor = seen.rows.get(layer), profile.get(str(layer.input))
    if rows is not None and not np.isnan(rows).all() and (not tensor or tensor.histogram):
        distribution = fitting.ValueDistribution.of_rows(rows[~np.isnan(rows)])
    elif tensor:
        distribution = fitting.ValueDistribution.of_profile(tensor)
    else:
        raise Unpackable(AT_AN_EDGE if candidate.is_spared else UNSEEN)
    quantizer = candidate.quantizer or fitting.best_quantizer(
        source(candidate.node), distribution, candidate.bits
    )
    if candidate.bits == 2:
        quantizer = quantizer.in_two_bits()
    # What is measured is the layer's own input, on which thresholds lie between the levels.
    measured = quantizer.at_its_output(source(candidate.node)) if candidate.quantizer else quantizer
    is_exact = (
        np.abs(distribution.error(measured)).max() <= _EXACT * np.abs(distribution.values).max()
    )
    if candidate.magnitudes is not None and is_exact and not _zero_weights(candidate):
        filters = fitting.Filters(candidate.magnitudes * quantizer.unit, candidate.bias)
        return _Fit(quantizer, filters, is_lossless=True)
    if candidate.is_spared:
        raise Unpackable(AT_AN_EDGE)
    if rows is not None:
        return _Fit(quantizer, fitting.fit_to_rows(matrix, candidate.bias, measured, rows))
    channels = tensor.channels if tensor else None
    fits = channels is not None and len(channels.means) == layer.channels
    means = np.tile(channels.means, layer.taps) if channels and fits else None
    return _Fit(
        quantizer, fitting.fit_to_means(matrix, candidate.bias, measured, distribution, means)
    )
