"""A layer in one form, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from quantry.catalog.forms import Form
from quantry.engine.algorithms.binarisation.solutions import PackedLayer
from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.compute.checkpoints import plain_data
from quantry.engine.tensors.arrays import Array


@plain_data
@dataclass(frozen=True)
class QuantizedWeight:
    """A weight matrix as integers: (values - zero_points) * scales * row_scales."""

    values: Array
    scales: Array
    """There is a row of scales for each block of the matrix's rows."""
    zero_points: Array | None = None
    """Only blocks have zero points. Their values are unsigned, and all others are signed."""
    bits: int = 8
    block: int | None = None
    row_scales: Array | None = None

    def dequantized(self) -> Array:
        """The float32 matrix that the integers stand for."""
        matrix = self.values.astype(np.float32)
        size = self.block or len(matrix)
        for index, scales in enumerate(self.scales):
            rows = matrix[index * size : (index + 1) * size]
            if self.zero_points is not None:
                rows -= self.zero_points[index]
            rows *= scales
        if self.row_scales is not None:
            matrix *= self.row_scales[:, None]
        return matrix

    @staticmethod
    def side_by_side(parts: Sequence["QuantizedWeight"]) -> "QuantizedWeight":
        """Join the quantized slabs of one matrix."""
        if len(parts) == 1:
            return parts[0]
        zero_points = [part.zero_points for part in parts if part.zero_points is not None]
        return replace(
            parts[0],
            values=np.hstack([part.values for part in parts]),
            scales=np.hstack([part.scales for part in parts]),
            zero_points=np.hstack(zero_points) if zero_points else None,
        )

    def columns(self, which: slice | Array) -> "QuantizedWeight":
        """The same for some of the output channels."""
        zero_points = None if self.zero_points is None else self.zero_points[:, which]
        return replace(
            self,
            values=self.values[:, which],
            scales=self.scales[:, which],
            zero_points=zero_points,
        )


@plain_data
@dataclass(frozen=True)
class TiedTable:
    """An embedding table that is read from the integers of the matmul that it is tied to."""

    form: Form
    weight: QuantizedWeight


@plain_data
@dataclass(frozen=True)
class Solution:
    """One layer in one form. `weights` and `biases` have an entry for each of its weights."""

    form: Form
    weights: tuple[QuantizedWeight, ...] = ()
    biases: tuple[Array | None, ...] = ()
    smoothing: Smoothing = field(default_factory=Smoothing)
    outlier_weights: Array | None = None
    table: TiedTable | None = None
    packed: PackedLayer | None = None
    steps: tuple[str, ...] = ()
    """The algorithms that were kept for it, as the report names them."""
    parameters: Mapping[str, int | float | str] = field(default_factory=dict)
    """What the report says about it."""
