"""Finding an output's channels, and those that its total would drown out.

Groups are chosen from the float model's values alone, never from a candidate's error, so the weak
channels that every embedding has are not picked out for being the worst.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import ordinary

# These are judgements, not tuned. The gap must be wider than those among an embedding's channels,
# and narrower than that between a detector's coordinates and its scores.
_GAP = 10 ** (15 / 10)  # in power, between the weakest above a group and the strongest in it
NARROW = 8  # so few channels are separate quantities, not features
_WIDEST = 4096  # a wider axis is a vocabulary or a length, and would be slow to survey
_LEAST_SCORE = 0.01  # channels that never reach this hold no score that anyone acts on
_LEAST_PIXELS = 16  # channels that reach this can be coordinates


@dataclass(frozen=True)
class OutputChannels:
    """An output's channel axis, and the sets of channels that are judged apart."""

    axis: int
    count: int
    groups: tuple[Array, ...] = ()
    hold_scores: tuple[bool, ...] = ()
    """For each group, whether all its values are between 0 and 1."""

    def lie_in(self, shape: tuple[int, ...]) -> bool:
        """Whether an array of this shape has these channels."""
        return self.axis < len(shape) and shape[self.axis] == self.count


class _Levels:
    """Power and range of each index along one axis."""

    def __init__(self, count: int) -> None:
        self.power, self.total, self.values = np.zeros((3, count))
        self.low = np.full(count, np.inf)
        self.high = np.full(count, -np.inf)

    def add(self, values: Array, counted: Array, axis: int) -> None:
        others = tuple(other for other in range(values.ndim) if other != axis)
        self.power += np.square(values, dtype=np.float64).sum(others)
        self.low = np.minimum(self.low, values.min(others))
        self.high = np.maximum(self.high, values.max(others))
        if len(self.power) <= NARROW:
            self.total += values.sum(others, dtype=np.float64)
            self.values += counted.sum(others)

    def hold_scores(self, channels: Array) -> bool:
        return bool(self.low[channels].min() >= 0 and self.high[channels].max() <= 1)


class ChannelSurvey:
    """Sees every golden value of one output, and then says what its channels are."""

    def __init__(self, shape: tuple[int, ...], axes: list[int], class_axis: int | None) -> None:
        self._rank = len(shape)
        self._counts = {axis: shape[axis] for axis in axes if shape[axis]}
        self._levels = {
            axis: _Levels(count)
            for axis, count in self._counts.items()
            if axis != class_axis and 1 < count <= _WIDEST
        }

    def add(self, values: Array, keep: Array | None) -> None:
        """Takes in one sample's values, of which `keep` marks those that count."""
        for axis, count in list(self._counts.items()):
            if values.ndim != self._rank or values.shape[axis] != count:
                del self._counts[axis]
                self._levels.pop(axis, None)
        if self._levels and values.size:
            counted = ordinary(values) & (True if keep is None else keep)
            for axis, levels in self._levels.items():
                levels.add(np.where(counted, values, 0), counted, axis)

    def channels(self) -> OutputChannels | None:
        """Gives the first axis that has groups, or else the likeliest, if any kept its size."""
        for axis, levels in self._levels.items():
            if groups := _drowned_groups(levels):
                scores = tuple(map(levels.hold_scores, groups))
                return OutputChannels(axis, self._counts[axis], groups, scores)
        return next((OutputChannels(axis, count) for axis, count in self._counts.items()), None)


def _drowned_groups(levels: _Levels) -> tuple[Array, ...]:
    """Cut the channels into tiers at wide gaps in power, and keep those that mean something."""
    live = np.flatnonzero(levels.high > levels.low)
    order = live[np.argsort(-levels.power[live], kind="stable")]
    unit = (levels.low >= 0) & (levels.high <= 1)
    cuts: list[int] = []
    for cut in np.flatnonzero(levels.power[order[:-1]] > _GAP * levels.power[order[1:]]) + 1:
        above = order[cuts[-1] if cuts else 0 : cut]
        # Scores differ widely from class to class, and are still one quantity.
        among_scores = unit[above].all() and unit[order[cut:]].all()
        if not among_scores or sorted(above) == [0, 1, 2, 3]:
            cuts.append(int(cut))
    tiers = [np.sort(tier) for tier in np.split(order, cuts)]
    groups = []
    for tier in tiers[1:]:
        scores = unit[tier].all() and levels.high[tier].max() >= _LEAST_SCORE
        beside_coordinates = scores and levels.high[tiers[0]].min() >= _LEAST_PIXELS
        side_by_side = np.ptp(np.searchsorted(live, tier)) < len(tier)
        a_head = side_by_side and 4 * len(tier) >= len(live)
        if beside_coordinates or a_head or len(levels.power) <= NARROW:
            groups.append(tier)
    if len(levels.power) <= NARROW:
        groups += [group for tier in tiers for group in _steadier_groups(levels, tier)]
    return tuple(groups)


def _steadier_groups(levels: _Levels, tier: Array) -> Iterator[Array]:
    """Finds the channels that vary far less than the others of their tier, whatever their means."""
    spread = levels.power - np.square(levels.total) / np.maximum(levels.values, 1)
    while len(tier) > 1 and not levels.hold_scores(tier) and spread[tier].max() > 0:
        tier = tier[_GAP * spread[tier] < spread[tier].max()]
        if len(tier):
            yield tier


def describe(group: Array) -> str:
    """Writes sorted indices as ranges, such as `4-19, 22`."""
    runs = np.split(group, np.flatnonzero(np.diff(group) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
