"""A plan: everything that was decided about a model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from quantry.catalog.forms import Form
from quantry.catalog.targets import Target
from quantry.engine.algorithms.smoothquant import Conditioning
from quantry.engine.graph.layers import Layer
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class Codes:
    """A weight matrix as integers: (values - zero_points) * scales * row_scales."""

    values: Array
    scales: Array
    """A row for each block of the matrix's rows."""
    zero_points: Array | None = None
    """Only blocks have them. Their values are unsigned; others' are int8."""
    bits: int = 8
    block: int | None = None
    row_scales: Array | None = None

    def dequantized(self) -> Array:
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

    def columns(self, which: slice) -> "Codes":
        zero_points = None if self.zero_points is None else self.zero_points[:, which]
        return replace(
            self,
            values=self.values[:, which],
            scales=self.scales[:, which],
            zero_points=zero_points,
        )


@dataclass(frozen=True)
class Solution:
    """One layer in one form. The tuples have an entry for each of its weights."""

    form: Form
    codes: tuple[Codes, ...] = ()
    biases: tuple[Array | None, ...] = ()
    conditioning: Conditioning = field(default_factory=Conditioning)
    outlier_weights: Array | None = None
    table: Codes | None = None
    """The tied embedding table, on the same integers."""
    steps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Site:
    """A node that computes on quantized tensors, and their grids by position."""

    inputs: Mapping[int, QuantParams]
    outputs: Mapping[int, QuantParams]
    activation: str | None = None
    """The Relu or Clip after it, whose result is the one that is quantized."""


@dataclass(frozen=True)
class Plan:
    target: Target
    layers: Mapping[Layer, Solution]
    sites: Mapping[str, Site] = field(default_factory=dict)
    half: frozenset[str] = frozenset()
    """Nodes that compute in float16."""
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why a node does not compute in integers."""
    merged: frozenset[Layer] = frozenset()
    """Layers whose products, such as Q, K and V, are computed as one."""
