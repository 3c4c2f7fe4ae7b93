"""The rows that a layer is solved on: without padding, weighted, and some of them held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantry.engine.calibration.patches import without_padding
from quantry.engine.sequential.paired_run import Pair
from quantry.engine.sequential.regression import Rows
from quantry.engine.tensors.arrays import Array

# One sample in so many is held out. Its rows are alike, so a sample is never divided.
HELD_OUT_EVERY = 8
# A token counts at most this many times the median one. It is a judgement, for rows near zero.
_MOST_WEIGHT = 10.0


@dataclass(frozen=True)
class LayerRows:
    """Each row is centred if the layer has a bias, and then scaled by the root of its weight."""

    fitted: Rows
    held_out: Rows
    means: Rows
    """The one row that was taken off all the others."""

    @classmethod
    def of(
        cls,
        inputs: Pair,
        stream: Pair | None,
        normalised: Sequence[Array] | None,
        masks: Sequence[Array | None],
        centred: bool,
    ) -> "LayerRows":
        """`stream` is what the layer adds into, and `normalised` the float sum if a norm reads it.

        A norm divides each token by its size, so an error counts less in a large one. Unweighted,
        the few huge tokens of a language model would own the Hessian.
        """
        order = sorted(range(len(masks)), key=lambda index: index % HELD_OUT_EVERY == 0)

        def rows(arrays: Sequence[Array]) -> list[Array]:
            real = (without_padding(arrays[index], masks[index]) for index in order)
            return [array.reshape(-1, array.shape[-1]) for array in real]

        def lack(pair: Pair) -> Array:
            return np.asarray(np.concatenate(rows(pair.exact)) - np.concatenate(rows(pair.rounded)))

        given = rows(inputs.rounded)
        cut = sum(len(own) for own, i in zip(given, order, strict=True) if i % HELD_OUT_EVERY)
        every = [np.concatenate(given), lack(inputs), *([lack(stream)] if stream else [])]
        weights = np.ones(len(every[0]), np.float32)
        if normalised:
            power = np.square(np.concatenate(rows(normalised))).mean(1)
            weights = 1 / np.maximum(power, np.median(power) / _MOST_WEIGHT + 1e-30)
            weights /= weights.mean()
        shares = weights[:cut] / weights[:cut].sum()
        means = [(shares @ own[:cut] if centred else 0 * own[0])[None] for own in every]
        for own, mean in zip(every, means, strict=True):
            if centred:
                own -= mean
            if normalised:
                own *= np.sqrt(weights)[:, None]
        return cls(
            Rows(*(own[:cut] for own in every)), Rows(*(own[cut:] for own in every)), Rows(*means)
        )
