"""What the float model decides, and how often it gives each answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quantry.engine.accuracy.goldens import GoldenOutputs
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair, pair_up
from quantry.engine.tensors.arrays import Array

_MOST_TALLIED = 1 << 14  # values of one sample, which is plenty to tell how often each occurs


@dataclass(frozen=True)
class Tally:
    """How often the float model gives each answer in one output, over all samples."""

    counts: Mapping[Any, float] = field(default_factory=dict)

    @cached_property
    def total(self) -> float:
        """The number of decisions."""
        return sum(self.counts.values())

    @cached_property
    def commonest(self) -> Any:
        """The answer that is given most often, or None if none is given."""
        return max(self.counts, key=self.counts.__getitem__, default=None)

    @property
    def minority(self) -> float:
        """The number of decisions that a constant answer would change."""
        return self.total - self.counts.get(self.commonest, 0)

    @property
    def effective_classes(self) -> float:
        """So many equally likely answers would coincide by chance as often as these do."""
        return self.total**2 / sum(count**2 for count in self.counts.values())

    @property
    def deviation(self) -> float:
        """The standard deviation of answers that are numbers."""
        amounts, shares = np.array(list(self.counts), float), np.array(list(self.counts.values()))
        mean = shares @ amounts / max(self.total, 1)
        return float(np.sqrt(shares @ np.square(amounts - mean) / max(self.total, 1)))


def tally_decisions(specs: Sequence[OutputSpec], goldens: GoldenOutputs) -> dict[str, Tally]:
    """Counts the float model's answers in each of these outputs."""
    counts: dict[str, dict[Any, float]] = {spec.name: defaultdict(float) for spec in specs}
    random = np.random.default_rng(0)
    for golden in goldens if specs else ():
        for spec in specs:
            for pair in pair_up(spec, golden):
                made, counted = float_decisions(spec, pair)
                made = made[counted]
                drawn = made if made.size <= _MOST_TALLIED else random.choice(made, _MOST_TALLIED)
                answers, times = np.unique(drawn, return_counts=True)
                for answer, count in zip(answers.tolist(), times.tolist(), strict=True):
                    counts[spec.name][answer] += count * made.size / drawn.size
    return {name: Tally(dict(found)) for name, found in counts.items()}


def float_decisions(spec: OutputSpec, pair: OutputPair) -> tuple[Array, Array]:
    """The float model's decisions on one sample, and which of them count."""
    values, axis = pair.expected, spec.class_axis
    counted = np.broadcast_to(True if pair.keep is None else pair.keep, values.shape)
    if spec.threshold is not None:
        return np.asarray(values > spec.threshold, np.int64), counted
    if axis is None:
        return values, counted
    if axis >= values.ndim or not values.size:
        return np.zeros(0, np.int64), np.zeros(0, bool)
    scores = values if pair.keep is None else np.where(counted, values, -np.inf)
    winners = np.asarray(scores.argmax(axis, keepdims=True))
    return winners, np.asarray(counted.any(axis, keepdims=True))
