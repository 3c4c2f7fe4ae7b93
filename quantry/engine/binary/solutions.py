"""What each layer is packed as: just what it was trained to be, or the nearest to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from quantry.engine.binary import solve
from quantry.engine.binary.quantizers import Quantizer
from quantry.engine.binary.sites import AT_AN_EDGE, Site
from quantry.engine.binary.watch import Seen
from quantry.engine.calibration.observe import Profile
from quantry.engine.graph.inspect import source

UNSEEN = "Neither the samples nor a profile show its input, so it has no thresholds."
_EXACT = 1e-6


class Unpackable(Exception):
    """With the reason."""


@dataclass(frozen=True)
class Solution:
    quantizer: Quantizer
    filters: solve.Filters
    zeros: Mapping[str, int] = field(default_factory=dict)
    is_lossless: bool = False


def solution_for(site: Site, seen: Seen, profile: Profile) -> Solution:
    return _keep(site, seen) if site.is_trained else _solve(site, seen, profile)


def _keep(site: Site, seen: Seen) -> Solution:
    """A trained layer as it is."""
    quantizer, magnitudes = site.quantizer, site.magnitudes
    assert quantizer is not None and magnitudes is not None
    zeros = {"exact_zeros": seen.zeros[site.layer]} if site.layer in seen.zeros else {}
    if count := _zero_weights(site):
        if not site.bits:
            raise Unpackable(f"{count} of its weights are exactly 0, which one bit cannot hold.")
        zeros["zero_weights"] = count
    if site.bits == 2 or (site.bits is None and seen.zeros[site.layer]):
        quantizer = quantizer.in_two_bits()
    is_lossless = not count and not (quantizer.with_ties and seen.zeros[site.layer])
    filters = solve.Filters(magnitudes * quantizer.unit, site.bias)
    return Solution(quantizer, filters, zeros, is_lossless)


def _zero_weights(site: Site) -> int:
    """A filter that is all zeros has a scale of zero, and loses nothing."""
    matrix = site.layer.weights[0].matrix()
    return int(np.count_nonzero((matrix == 0) & matrix.any(axis=0)))


def _solve(site: Site, seen: Seen, profile: Profile) -> Solution:
    assert site.bits is not None
    layer, matrix = site.layer, site.layer.weights[0].matrix()
    rows, tensor = seen.rows.get(layer), profile.get(str(layer.input))
    if rows is not None and not np.isnan(rows).all() and (not tensor or tensor.histogram):
        spread = solve.Spread.of_rows(rows[~np.isnan(rows)])
    elif tensor:
        spread = solve.Spread.of_profile(tensor)
    else:
        raise Unpackable(AT_AN_EDGE if site.is_spared else UNSEEN)
    quantizer = site.quantizer or solve.best_quantizer(source(site.node), spread, site.bits)
    if site.bits == 2:
        quantizer = quantizer.in_two_bits()
    # What is measured is the layer's own input, on which thresholds lie between the levels.
    measured = quantizer.at_its_output(source(site.node)) if site.quantizer else quantizer
    is_exact = np.abs(spread.error(measured)).max() <= _EXACT * np.abs(spread.values).max()
    if site.magnitudes is not None and is_exact and not _zero_weights(site):
        filters = solve.Filters(site.magnitudes * quantizer.unit, site.bias)
        return Solution(quantizer, filters, is_lossless=True)
    if site.is_spared:
        raise Unpackable(AT_AN_EDGE)
    if rows is not None:
        return Solution(quantizer, solve.fit_to_rows(matrix, site.bias, measured, rows))
    channels = tensor.channels if tensor else None
    fits = channels is not None and len(channels.means) == layer.channels
    means = np.tile(channels.means, layer.taps) if channels and fits else None
    return Solution(quantizer, solve.fit_to_means(matrix, site.bias, measured, spread, means))
