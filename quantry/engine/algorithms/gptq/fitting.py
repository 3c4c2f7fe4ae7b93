"""Running GPTQ on a layer, and keeping the result only if it helps on unseen rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quantry.engine.algorithms.gptq.rounding import (
    FactoredHessian,
    WeightParams,
    factorise,
    round_to_nearest,
    round_with_gptq,
)
from quantry.engine.calibration.hessians import InputStatistics, in_blocks
from quantry.engine.compute.algebra import Algebra
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

GPTQ_RESIDUAL_SHARE = 0.4
"""About what share of a channel's variance GPTQ cannot make up for: a rough figure, used where no
Hessian has been factored."""
# A judgement: enough columns to tell which rounding is better, at a fraction of the cost of all.
_CHECKED_COLUMNS = 128


@dataclass(frozen=True)
class LayerInputs:
    """A layer's input rows as its stored weights meet them: (x - shift) * factors."""

    layer: Layer
    statistics: InputStatistics
    factors: Array | None = None
    shift: Array | None = None
    centred: bool = True
    """The bias is corrected afterwards, so the mean costs nothing."""
    table_costs: Array | float = 0.0
    """What an error in each row of the weights also costs in a tied table."""
    algebra: Algebra = field(default_factory=Algebra)

    @property
    def mean(self) -> Array:
        """The mean row."""
        return self._scaled(self.statistics.mean - (0 if self.shift is None else self.shift))

    def importance(self, row_costs: Array) -> Array:
        """What an error in each row of the stored weights costs."""
        return self._scaled(self._scaled(row_costs))

    def hessian(self) -> Array | None:
        """The Hessian of the output's error in the stored weights, a matrix for each block."""
        hessian = self.statistics.hessian()
        if hessian is None:
            return None
        if self.factors is not None:
            factors = self._blocks(self.factors, len(hessian))
            hessian *= factors
            hessian *= factors.transpose(0, 2, 1)
        if not self.centred:
            mean = self._blocks(self.mean, len(hessian))
            hessian += mean.transpose(0, 2, 1) * mean
        diagonal = np.arange(hessian.shape[1])
        table_costs = np.broadcast_to(self.table_costs, self.statistics.mean.shape)
        hessian[:, diagonal, diagonal] += self._blocks(table_costs, len(hessian))[:, 0]
        return hessian

    @cached_property
    def factored(self) -> list[FactoredHessian] | None:
        """Each block of the Hessian, factored once for all the slabs of the weights."""
        if (hessian := self.hessian()) is None or hessian.shape[1] < 2:
            return None
        trust = damping(self.statistics, hessian.shape[1])
        return [factorise(block, trust, self.algebra) for block in hessian]

    def held_out(self) -> Array | None:
        """The rows that the Hessian has not seen."""
        rows = self.statistics.held_out
        if rows is None:
            return None
        return self._scaled(rows - self.statistics.mean if self.centred else rows)

    def _scaled(self, rows: Array) -> Array:
        return rows if self.factors is None else rows * self.factors

    def _blocks(self, row: Array, count: int) -> Array:
        return in_blocks(row[None], self.layer.taps, count)


def damping(statistics: InputStatistics, width: int) -> float:
    """The share that is added to the Hessian's diagonal, which grows as its rows get fewer."""
    # The paper adds 0.01 throughout. Sampling noise in a covariance grows with width over rows.
    return 0.02 + 0.15 * width / max(statistics.count, 1)


def fit(matrix: Array, params: WeightParams, inputs: LayerInputs | None) -> tuple[Array, bool]:
    """The quantized values, and whether GPTQ beat rounding to nearest on the held-out rows."""
    held_out = inputs.held_out() if inputs else None
    if inputs is None or held_out is None or (factored := inputs.factored) is None:
        return round_to_nearest(matrix, params), False
    quantized = np.zeros(matrix.shape, np.int16)
    for block, (rows, columns) in zip(factored, _blocks(inputs.layer, len(factored)), strict=True):
        part = np.ascontiguousarray(matrix[:, columns])
        own = np.zeros(part.shape, np.int16) if inputs.layer.groups > 1 else quantized
        round_with_gptq(part, params.columns(columns), block, rows, own)
        if own is not quantized:
            quantized[:, columns] = own

    stride = 1 if inputs.layer.groups > 1 else max(1, matrix.shape[1] // _CHECKED_COLUMNS)
    checked = slice(None, None, stride)
    some, sampled = np.ascontiguousarray(matrix[:, checked]), params.columns(checked)

    def error(values: Array) -> float:
        missed = some - values * np.repeat(sampled.scales, sampled.block, axis=0)[: len(some)]
        through_matmul = np.square(_outputs(inputs.layer, held_out, missed)).sum(1).mean()
        return float(through_matmul + np.sum(inputs.table_costs * np.square(missed).sum(1)))

    if error(quantized[:, checked]) < error(round_to_nearest(some, sampled)):
        return quantized, True
    return round_to_nearest(matrix, params), False


def mean_output(inputs: LayerInputs, matrix: Array) -> Array:
    """What the matrix gives for the mean row. For its rounding error, that is the bias's error."""
    return np.asarray(_outputs(inputs.layer, inputs.mean[None], matrix)[0])


def _outputs(layer: Layer, rows: Array, matrix: Array) -> Array:
    by_group = matrix.reshape(len(matrix), layer.groups, -1).transpose(1, 0, 2)
    outputs = in_blocks(rows, layer.taps, layer.groups) @ by_group
    return np.asarray(outputs.transpose(1, 0, 2).reshape(len(rows), -1))


def _blocks(layer: Layer, count: int) -> Iterator[tuple[Array, slice]]:
    """The rows and columns that each block of the Hessian is about."""
    rows, columns = layer.weights[0].shape
    if layer.groups > 1:
        width = columns // count
        for group in range(count):
            yield np.arange(rows), slice(group * width, (group + 1) * width)
    else:
        for some in in_blocks(np.arange(rows)[None], layer.taps, count):
            yield some[0], slice(None)
