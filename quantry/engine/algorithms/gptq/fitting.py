"""Fitting a weight matrix to its lattice, given what is known of the inputs that it meets."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quantry.engine.algorithms.gptq.rounding import (
    Lattice,
    factorise,
    round_to_nearest,
    round_with_feedback,
)
from quantry.engine.calibration.hessians import InputStatistics, in_blocks
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

FEEDBACK_SHARE = 0.4
"""Of a channel's variance, about what error feedback leaves, where that was not worked out."""
_CHECKED_COLUMNS = 128


@dataclass(frozen=True)
class Inputs:
    """A layer's input rows as its stored weights meet them: (x - shift) * gains."""

    layer: Layer
    moments: InputStatistics
    gains: Array | None = None
    shift: Array | None = None
    centred: bool = True
    """The bias is corrected afterwards, so the mean costs nothing."""
    white: Array | float = 0.0
    """What an error in each row costs elsewhere: in a tied table."""

    @property
    def mean(self) -> Array:
        return self._scaled(self.moments.mean - (0 if self.shift is None else self.shift))

    def importance(self, row_costs: Array) -> Array:
        return self._scaled(self._scaled(row_costs))

    def covariance(self) -> Array | None:
        covariance = self.moments.covariance()
        if covariance is None:
            return None
        if self.gains is not None:
            gains = self._blocks(self.gains, len(covariance))
            covariance *= gains
            covariance *= gains.transpose(0, 2, 1)
        if not self.centred:
            mean = self._blocks(self.mean, len(covariance))
            covariance += mean.transpose(0, 2, 1) * mean
        diagonal = np.arange(covariance.shape[1])
        white = np.broadcast_to(self.white, self.moments.mean.shape)
        covariance[:, diagonal, diagonal] += self._blocks(white, len(covariance))[:, 0]
        return covariance

    def held_out(self) -> Array | None:
        rows = self.moments.held_out
        if rows is None:
            return None
        return self._scaled(rows - self.moments.mean if self.centred else rows)

    def _scaled(self, rows: Array) -> Array:
        return rows if self.gains is None else rows * self.gains

    def _blocks(self, row: Array, count: int) -> Array:
        return in_blocks(row[None], self.layer.taps, count)


def damping(moments: InputStatistics, width: int) -> float:
    """The fewer rows there were for each channel, the less their correlations are trusted."""
    return 0.02 + 0.15 * width / max(moments.count, 1)


def fit(matrix: Array, lattice: Lattice, inputs: Inputs | None) -> tuple[Array, bool]:
    """The codes, and whether error feedback beat plain rounding on rows that it had not seen."""
    covariance = inputs.covariance() if inputs else None
    held_out = inputs.held_out() if inputs else None
    if inputs is None or covariance is None or held_out is None or covariance.shape[1] < 2:
        return round_to_nearest(matrix, lattice), False

    codes = np.zeros(matrix.shape, np.int16)
    trust = damping(inputs.moments, covariance.shape[1])
    for block, (rows, columns) in zip(
        covariance, _blocks(inputs.layer, len(covariance)), strict=True
    ):
        part = np.ascontiguousarray(matrix[:, columns])
        own = np.zeros(part.shape, np.int16) if inputs.layer.groups > 1 else codes
        round_with_feedback(
            part,
            lattice.columns(columns),
            factorise(block, trust, inputs.moments.algebra),
            rows,
            own,
        )
        if own is not codes:
            codes[:, columns] = own

    stride = 1 if inputs.layer.groups > 1 else max(1, matrix.shape[1] // _CHECKED_COLUMNS)
    checked = slice(None, None, stride)
    some, steps = np.ascontiguousarray(matrix[:, checked]), lattice.columns(checked)

    def error(values: Array) -> float:
        missed = some - values * np.repeat(steps.steps, steps.block, axis=0)[: len(some)]
        through_product = np.square(_outputs(inputs.layer, held_out, missed)).sum(1).mean()
        return float(through_product + np.sum(inputs.white * np.square(missed).sum(1)))

    if error(codes[:, checked]) < error(round_to_nearest(some, steps)):
        return codes, True
    return round_to_nearest(matrix, lattice), False


def mean_output(inputs: Inputs, matrix: Array) -> Array:
    return np.asarray(_outputs(inputs.layer, inputs.mean[None], matrix)[0])


def _outputs(layer: Layer, rows: Array, matrix: Array) -> Array:
    by_group = matrix.reshape(len(matrix), layer.groups, -1).transpose(1, 0, 2)
    outputs = in_blocks(rows, layer.taps, layer.groups) @ by_group
    return np.asarray(outputs.transpose(1, 0, 2).reshape(len(rows), -1))


def _blocks(layer: Layer, count: int) -> Iterator[tuple[Array, slice]]:
    """The rows and columns that each block of the covariance is about."""
    rows, columns = layer.weights[0].shape
    if layer.groups > 1:
        width = columns // count
        for group in range(count):
            yield np.arange(rows), slice(group * width, (group + 1) * width)
    else:
        for some in in_blocks(np.arange(rows)[None], layer.taps, count):
            yield some[0], slice(None)
