"""A candidate's noise on one run, weighted as the verdict would weigh it, for the search."""

import numpy as np

from quantry.engine.accuracy.exact_values import compare_exactly
from quantry.engine.accuracy.goldens import RunOutputs
from quantry.engine.accuracy.implied_limits import wanted_db
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import BrokenOutput, pair_up
from quantry.engine.accuracy.power_sums import noise_powers
from quantry.engine.accuracy.reference import Reference
from quantry.engine.accuracy.surveys import PowerSurvey
from quantry.engine.tensors.arrays import Array

_BROKEN_NOISE = 1e6  # over the signal: far above any real noise, yet finite so that sums work
# An output that only must not collapse may be 10 dB noisier than the default budget allows.
_UNBUDGETED_WEIGHT = 0.1


class WeightedNoise:
    """Divides each sample's noise by the least of the powers that a limit holds it against.

    Where samples are of like loudness and have no dominant offset, that is the mean signal power.
    """

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self.specs = [spec for spec in reference.specs if spec.numeric] or list(reference.specs)
        """The numeric outputs or, if there are none, the others."""
        self._weights = {
            spec.name: _weights(spec, powers)
            for spec in self.specs
            if (powers := reference.surveys[spec.name].powers)
        }

    def of_run(self, index: int, outputs: RunOutputs) -> Array:
        """Gives a figure for each output, followed by one for each group of its channels."""
        golden, parts = self._reference.goldens[index], [np.zeros(0)]
        for spec in self.specs:
            powers = self._reference.surveys[spec.name].powers
            try:
                pairs = pair_up(spec, golden, outputs)
                if powers:
                    weights = self._weights[spec.name][powers.first_rows[index] :][: len(pairs)]
                    noises = np.array([noise_powers(pair, powers.channels) for pair in pairs])
                    parts.append((noises.reshape(weights.shape) * weights).sum(0))
                else:
                    made = [compare_exactly(spec, pair) for pair in pairs]
                    count = max(sum(one.count for one in made), 1)
                    parts.append(np.array([sum(one.changed for one in made) / count]))
            except BrokenOutput:
                parts.append(np.full(powers.signal.shape[1] if powers else 1, _BROKEN_NOISE))
        return np.asarray(np.minimum(np.concatenate(parts), _BROKEN_NOISE))


def _weights(spec: OutputSpec, survey: PowerSurvey) -> Array:
    """A weight for each sample and part."""
    limits = {**spec.implied, **spec.limits}
    powers = np.broadcast_to(survey.signal.sum(0), survey.signal.shape)
    # The second is the total if every value were as quiet as this sample's.
    others = {
        "centred_sqnr_db": survey.centred.sum(0),
        "p5_sample_sqnr_db": survey.references * survey.counts.sum(0),
    }
    for key, power in others.items():
        if key in limits:
            allowed = 10 ** np.clip((wanted_db(spec) - limits[key]) / 10, -20, 20)
            powers = np.minimum(powers, np.where(power > 0, power * allowed, np.inf))
    share = _UNBUDGETED_WEIGHT if "sqnr_db" in spec.implied and not spec.limits else 1.0
    return np.asarray(share / np.maximum(powers / len(survey.first_rows), 1e-30))
