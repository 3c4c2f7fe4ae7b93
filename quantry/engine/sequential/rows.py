"""The rows that a layer is solved on: without padding, weighted, and some of them held out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from quantry.engine.calibration.patches import without_padding
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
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
        normalised: Sequence[Sequence[Array]] | None,
        masks: Sequence[Array | None],
        centred: bool,
    ) -> "LayerRows":
        """`stream` is what the layer adds into, and `normalised` the sum's two float terms.

        Those are given if a norm reads the sum. It divides each token by its size, so an error
        counts less in a large one. Unweighted, the few huge tokens of a language model would own
        the Hessian.
        """
        order = sorted(range(len(masks)), key=lambda index: index % HELD_OUT_EVERY == 0)

        def rows(arrays: Sequence[Array]) -> Iterator[Array]:
            real = (without_padding(arrays[index], masks[index]) for index in order)
            return (array.reshape(-1, array.shape[-1]) for array in real)

        counts = list(map(len, rows(inputs.rounded)))
        cut = sum(count for count, i in zip(counts, order, strict=True) if i % HELD_OUT_EVERY)
        weights = np.ones(sum(counts), np.float32)
        if normalised:
            sums = map(np.add, *map(rows, normalised))
            power = np.concatenate([np.square(one).mean(1) for one in sums])
            weights = 1 / np.maximum(power, np.median(power) / _MOST_WEIGHT + 1e-30)
            weights /= weights.mean()
        shares = weights[:cut] / weights[:cut].sum()

        def joined(pair: Pair, lacking: bool) -> tuple[Array, Array]:
            own = np.empty((sum(counts), pair.exact[0].shape[-1]), np.float32)
            parts = np.split(own, np.cumsum(counts)[:-1])
            for part, exact, rounded in zip(parts, *map(rows, pair), strict=True):
                part[:] = exact - rounded if lacking else rounded
            mean = (shares @ own[:cut] if centred else np.zeros_like(own[0]))[None]
            if centred:
                own -= mean
            if normalised:
                own *= np.sqrt(weights)[:, None]
            return spilled(own), mean

        wanted = [(inputs, False), (inputs, True), *([(stream, True)] if stream else [])]
        every, means = zip(*ordered_map(lambda one: joined(*one), wanted), strict=True)
        return cls(
            Rows(*(own[:cut] for own in every)), Rows(*(own[cut:] for own in every)), Rows(*means)
        )
