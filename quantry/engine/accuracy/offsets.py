"""The offset that all samples of an output share, and how far each sample is from it."""

from dataclasses import replace

import numpy as np

from quantry.engine.accuracy.channels import OutputChannels
from quantry.engine.accuracy.pairs import BrokenOutput, OutputPair
from quantry.engine.accuracy.power_sums import NOISE, SHIFT, power_sums
from quantry.engine.tensors.arrays import FILLER, Array
from quantry.engine.tensors.values import corner, ordinary, padded


class SharedOffset:
    """The mean over samples at each position. Samples of other lengths line up at their starts."""

    def __init__(self) -> None:
        self._samples = 0
        self._totals: Array = np.zeros(0)
        self._counts: Array = np.zeros(0)
        self.low, self.high, self.total = np.inf, -np.inf, 0.0
        """The least and the greatest of the values, and their sum."""

    def add(self, pair: OutputPair) -> None:
        """Takes in the float model's side of one sample."""
        values = pair.expected
        if not values.size or (self._samples and values.ndim != self._totals.ndim):
            return
        shape = tuple(map(max, values.shape, self._totals.shape if self._samples else values.shape))
        if not self._samples:
            self._totals, self._counts = np.zeros(shape), np.zeros(shape, np.int32)
        self._totals, self._counts = padded(self._totals, shape), padded(self._counts, shape)
        counted: Array = np.ones((), bool) if pair.keep is None else pair.keep
        if (
            pair.keep is not None
            or not -FILLER < float(values.min()) <= float(values.max()) < FILLER
        ):
            counted = counted & ordinary(values)
            values = np.where(counted, values, 0)
        corner(self._totals, values.shape)[...] += values
        corner(self._counts, values.shape)[...] += counted
        self.low, self.high = (
            min(self.low, float(values.min())),
            max(self.high, float(values.max())),
        )
        self._samples += 1

    def finish(self, channels: OutputChannels | None) -> None:
        """Ends the adding. One sample shows only an offset of each channel, or of all values."""
        totals, counts = self._totals, self._counts
        if self._samples == 1:
            apart = channels.axis if channels and channels.count < totals.size else None
            axes = tuple(axis for axis in range(totals.ndim) if axis != apart)
            totals, counts = totals.sum(axes, keepdims=True), counts.sum(axes, keepdims=True)
        self.total = float(totals.sum())
        self.free_share = float(np.maximum(counts - 1, 0).sum()) / max(int(counts.sum()), 1)
        """The degrees of freedom for each value: each mean uses one up."""
        self._means = np.broadcast_to(totals / np.maximum(counts, 1), self._totals.shape)

    def sums(
        self, pair: OutputPair, channels: OutputChannels | None, logit_axis: int | None
    ) -> Array:
        """The power sums of a model that always answers the offset. Its noise is the variation."""
        values = pair.expected
        means = np.zeros(values.shape)
        if values.ndim == self._means.ndim:
            means = padded(corner(self._means, values.shape), values.shape)
        try:
            parts = power_sums(replace(pair, got=means), channels, logit_axis).parts
        except BrokenOutput:  # the float model has NaN or infinity here
            means = np.where(ordinary(values), means, values)
            parts = power_sums(replace(pair, got=means), channels, logit_axis).parts
        # A value draws its own mean towards itself, which Bessel's correction makes up for.
        parts[:, [NOISE, SHIFT]] /= self.free_share or 1
        return parts
