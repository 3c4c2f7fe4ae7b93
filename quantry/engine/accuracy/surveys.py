"""What the float model's values on all samples show about each output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from quantry.engine.accuracy.channels import ChannelSurvey, OutputChannels
from quantry.engine.accuracy.goldens import Golden, GoldenOutputs
from quantry.engine.accuracy.guesses import are_scores
from quantry.engine.accuracy.offsets import SharedOffset
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import OutputPair, pair_up
from quantry.engine.accuracy.power_sums import COUNT, NOISE, SHIFT, SIGNAL
from quantry.engine.accuracy.sample_powers import reference_powers
from quantry.engine.accuracy.tallies import Tally
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.tensors.arrays import Array

# These are judgements, not tuned.
_LEAST_FREE_VALUES = 4  # a variance from fewer is often ten times too small
_SATURATED = 0.01  # scores that vary by less, this near to 0 or 1, give one and the same answer
_SKEWED = 5.0  # the mean variation over the median's; one normal value a sample gives 2.2
_SAMPLE_OFFSET = 10.0  # a sample's signal counts for at most this many times its variation
_LEAST_VARIATION = 1e-5  # and for at least this share of itself, which float16 can still show


@dataclass(frozen=True)
class PowerSurvey:
    """The powers of a numeric output in the float model. Tables have a row for each sample.

    Their columns are the parts: the whole output, and then each group of its channels.
    """

    channels: OutputChannels | None
    first_rows: Sequence[int]
    """The row of each run's first sample."""
    signal: Array
    counts: Array
    centred: Array
    """The power without the shared offset. It is 0 in a part where no variation can be seen."""
    shifts: Array
    """The part of `centred` that moves whole rows of logits by one amount."""
    references: Array
    """The mean square that each sample's own error is compared with."""


@dataclass(frozen=True)
class OutputSurvey:
    """The float model's side of one output."""

    powers: PowerSurvey | None = None
    tally: Tally = field(default_factory=Tally)


def survey_powers(specs: Sequence[OutputSpec], goldens: GoldenOutputs) -> dict[str, PowerSurvey]:
    """Reads the goldens for the channels and offsets, and again for each sample's powers."""
    surveyors = [_Surveyor(spec) for spec in specs if spec.numeric]

    def each_sample(chosen: Sequence[_Surveyor]) -> Iterator[tuple[_Surveyor, list[OutputPair]]]:
        for golden in goldens if chosen else ():
            yield from ((one, pair_up(one.spec, golden)) for one in chosen)

    def tables(
        chosen: Sequence[_Surveyor], offset: Callable[[_Surveyor], SharedOffset]
    ) -> list[Array]:
        def measure(run: int) -> list[list[Array]]:
            golden = goldens[run]
            return [one.measure(golden, offset(one)) for one in chosen]

        by_output = zip(*ordered_map(measure, range(len(goldens) if chosen else 0)), strict=True)
        return [np.array([row for rows in runs for row in rows]) for runs in by_output]

    for one, pairs in each_sample(surveyors):
        one.add(pairs)
    for one in surveyors:
        one.offset.finish(one.channels)
    for one, table in zip(surveyors, tables(surveyors, lambda one: one.offset), strict=True):
        one.table = one.near_table = table

    # A few outlying samples blur the mean by more than the others vary around it.
    skewed = {one: iter(near) for one in surveyors if (near := one.nearer_half()) is not None}
    for one, pairs in each_sample(list(skewed)):
        for pair in pairs:
            if next(skewed[one]):
                one.near_offset.add(pair)
    for one in skewed:
        one.near_offset.finish(one.channels)
    for one, table in zip(skewed, tables(list(skewed), lambda one: one.near_offset), strict=True):
        one.near_table = table
    return {one.spec.name: one.survey() for one in surveyors}


class _Surveyor:
    """Gathers what one output's survey needs."""

    table: Array
    """The sums of each sample and part, with the distance from the mean as the noise."""
    near_table: Array
    """The same, with the distance from the mean of the ordinary samples."""

    def __init__(self, spec: OutputSpec) -> None:
        self.spec = spec
        self.offset, self.near_offset = SharedOffset(), SharedOffset()
        self._channels: ChannelSurvey | None = None
        self._run_sizes: list[int] = []
        self._inputs: list[float] = []
        self._rounding = 0.0

    def add(self, pairs: Sequence[OutputPair]) -> None:
        self._run_sizes.append(len(pairs))
        for pair in pairs:
            values, axes = pair.expected, self.spec.channel_axes
            if self._channels is None:
                present = [axis for axis in axes if axis < values.ndim]
                self._channels = ChannelSurvey(values.shape, present, self.spec.class_axis)
            self._channels.add(values, pair.keep)
            self.offset.add(pair)
            self._inputs.append(pair.input_power)
            if values.dtype.kind == "f":
                self._rounding = float(2 * np.finfo(values.dtype).eps) ** 2

    @cached_property
    def channels(self) -> OutputChannels | None:
        return self._channels.channels() if self._channels else None

    @property
    def _saturates(self) -> bool:
        """Such values crowd at the ends of their range, where their variation means little."""
        squashed = self.spec.squashed or self.spec.probabilities
        return squashed and max(-self.offset.low, self.offset.high) <= 1 + 1e-3

    def measure(self, golden: Golden, offset: SharedOffset) -> list[Array]:
        pairs = pair_up(self.spec, golden)
        return [offset.sums(pair, self.channels, self.spec.logit_axis) for pair in pairs]

    def nearer_half(self) -> Array | None:
        """Marks the half of the samples that is nearer to the mean, if the rest has outliers."""
        distance = self.table[:, 0, NOISE] / np.maximum(self.table[:, 0, COUNT], 1)
        median = np.median(distance)
        skewed = len(distance) >= 2 * _LEAST_FREE_VALUES and distance.mean() > _SKEWED * median
        return distance <= median if skewed and not self._saturates else None

    def survey(self) -> PowerSurvey:
        signal, centred, counts, shifts = (
            self.table[..., i] for i in (SIGNAL, NOISE, COUNT, SHIFT)
        )
        varies = counts.sum(0) * self.offset.free_share >= _LEAST_FREE_VALUES - 1e-9
        varies &= centred.sum(0) > self._rounding * signal.sum(0)
        whole = self._saturates and are_scores(np.array([self.offset.low]))
        scores = np.array([whole, *(self.channels.hold_scores if self.channels else ())])
        variation = np.maximum(
            _SAMPLE_OFFSET * self.near_table[..., NOISE], _LEAST_VARIATION * signal
        )
        own = np.where(
            varies & ~scores & (not self._saturates), np.minimum(signal, variation), signal
        )
        inputs = np.array(self._inputs)
        references = [
            reference_powers(own[:, part], counts[:, part], inputs, scores[part])
            for part in range(len(scores))
        ]
        # The squares of scores add up to nearly their own sum only if those are all but certain.
        certain = whole and signal[:, 0].sum() >= (1 - 2 * _SATURATED) * self.offset.total
        if certain and centred[:, 0].sum() < _SATURATED**2 * counts[:, 0].sum():
            centred = _SATURATED**2 * counts
        return PowerSurvey(
            self.channels,
            list(accumulate(self._run_sizes, initial=0))[:-1],
            signal,
            counts,
            centred * varies,
            shifts * varies,
            np.stack(references, axis=1),
        )
