"""The power that each sample's own error is measured against.

That is the sample's own power, so a quiet sample must be as accurate as a loud one. The exceptions
are samples whose small output is an answer in itself: silence, a score near 0, or a few values that
happen to be small. Only the float model's values are used, never a candidate's error.
"""

import numpy as np

from quantry.engine.accuracy.channels import NARROW
from quantry.engine.tensors.arrays import Array

# All of these are judgements, not tuned.
_SILENCE = 10 ** (-55 / 10)  # under the upper quartile: 100 times quieter is signal, 1,000 is not
_QUIET_INPUT = 10 ** (-15 / 10)  # under the median input
_FEWEST_PEERS = 5  # the median of fewer is itself too much a matter of chance
_BY_CHANCE = 3.0  # so much weaker than its peers can a sample of many values be by chance
_LEAST_SCORE = 0.1  # between 0 and 1, an error counts as if the value were at least this
_QUIETEST_SHARE = 0.05  # any spread of levels has a few samples with next to no signal


def reference_powers(powers: Array, counts: Array, inputs: Array, scores: bool) -> Array:
    """Gives the mean square that each sample's mean squared error is compared with.

    The arguments have each sample's sum of squares, number of values and input power. `scores`
    says that the values are on a fixed scale from 0 to 1.
    """
    own = powers / np.maximum(counts, 1)
    if not own.any():
        return own
    audible = _audible(own)
    if inputs.any() and (audible & _audible(inputs)).any():
        audible &= _audible(inputs)
    typical = np.median(own[audible])
    quiet = audible & (inputs < _QUIET_INPUT * np.median(inputs[audible]))
    peers = np.full(len(own), typical)
    if quiet.sum() >= _FEWEST_PEERS:
        peers[quiet] = np.median(own[quiet])
    raised = np.where(counts <= NARROW, peers, np.minimum(peers, _BY_CHANCE * own))
    reference = np.maximum(own, np.where(audible, raised, typical))
    least = np.quantile(reference, _QUIETEST_SHARE, method="inverted_cdf")
    if scores:
        least = max(least, min(powers.sum() / counts.sum(), _LEAST_SCORE**2))
    return np.asarray(np.maximum(reference, least))


def _audible(powers: Array) -> Array:
    """If fewer than a quarter of the samples are loud, the others are the data and not silence."""
    return np.asarray(powers > _SILENCE * np.quantile(powers[powers > 0], 0.75, method="lower"))
