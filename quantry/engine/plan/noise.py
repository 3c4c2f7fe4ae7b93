"""Predicting the noise that a layer adds in each form, without solving it."""

from functools import cached_property

import numpy as np

from quantry.catalog.forms import BLOCK_FORMS, DYNAMIC_FORMS, FORMS, STATIC_FORMS, Form
from quantry.engine.algorithms.gptq.fitting import FEEDBACK_SHARE, damping
from quantry.engine.algorithms.gptq.rounding import factorise
from quantry.engine.algorithms.scale_migration import Rounded
from quantry.engine.algorithms.smoothquant import Conditioning, Design, Product
from quantry.engine.algorithms.weight_params import USABLE_CODES
from quantry.engine.calibration.hessians import InputStatistics, in_blocks
from quantry.engine.graph.layers import Layer
from quantry.engine.tensors.arrays import Array

_SAMPLED_COLUMNS = 256
_HALF_PRECISION = 2.0**-22 / 6
_TABLE_WEIGHT = 1.0
_WORTH_ROW_SCALES = 0.85
# With no statistics: the noise of each form over that of its weights alone.
_BLIND: dict[Form, float] = {
    "static": 16,
    "dynamic": 8,
    "dynamic-outliers": 8,
    "per-token": 3,
    "per-token-outliers": 3,
}


class NoiseModel:
    """Noise is the squared error in a row of the layer's output."""

    def __init__(self, layer: Layer, moments: InputStatistics | None, block: int) -> None:
        self._layer, self._moments, self._block = layer, moments, block
        self._columns = sum(weight.shape[1] for weight in layer.weights)
        self._designs: dict[Form, Design] = {}

    def design(self, form: Form) -> Design:
        """For calibrated forms, only the weights' part of the noise."""
        if form not in self._designs:
            self._designs[form] = self._design(form)
        return self._designs[form]

    def activations(self, input_step: float, output_step: float) -> float:
        """What calibrated grids before and after the layer add."""
        if self._moments is None:
            return 0.0
        return (input_step**2 * float(self._energy.sum()) + output_step**2 * self._columns) / 12

    def conditions_input(self, form: Form) -> bool:
        """Whether gains act on the input at run time, rather than on the weights at load."""
        return form in DYNAMIC_FORMS or (form in BLOCK_FORMS and not self._layer.window)

    @cached_property
    def row_costs(self) -> Array:
        """What an error in each row of the weights costs, once error feedback has done its part."""
        return self._pivots + self.table_cost

    @cached_property
    def table_cost(self) -> float:
        tied = self._layer.table and self._moments
        return _TABLE_WEIGHT * float(np.median(self._pivots)) if tied else 0.0

    @cached_property
    def _pivots(self) -> Array:
        layer, moments = self._layer, self._moments
        if moments is None:
            return np.ones(layer.weights[0].shape[0])
        covariance = None if layer.window else moments.covariance()
        if covariance is None:
            by_group = in_blocks(moments.variance[None], layer.taps, layer.groups)[:, 0]
            return np.asarray(by_group.mean(0) * (FEEDBACK_SHARE if moments.stored else 1) + 1e-30)
        if layer.op == "MatMul" and any(weight.bias is None for weight in layer.weights):
            # With no bias to correct, the inputs' mean multiplies the error too.
            mean = in_blocks(moments.mean[None], 1, len(covariance))
            covariance += mean.transpose(0, 2, 1) * mean
        trust = damping(moments, covariance.shape[1])
        return np.concatenate(
            [factorise(block, trust, moments.algebra).pivots for block in covariance]
        )

    @cached_property
    def _sample(self) -> Array:
        """Some columns of the weights, as rows."""
        stride = max(1, self._columns // _SAMPLED_COLUMNS)
        weights = self._layer.weights if self._layer.input else self._layer.weights[:1]
        return np.vstack([weight.matrix()[:, ::stride].T for weight in weights])

    @cached_property
    def _energy(self) -> Array:
        matrices = (weight.matrix() for weight in self._layer.weights)
        return np.asarray(sum(np.einsum("kn,kn->k", matrix, matrix) for matrix in matrices))

    def _design(self, form: Form) -> Design:
        plain = Conditioning()
        if form == "float":
            return Design(plain, 0.0)
        if form in ("fp16", "fp16-folded"):
            signal = np.square(self._sample).mean(0) @ self.row_costs * self._columns
            return Design(plain, float(signal) * _HALF_PRECISION * (8 if form == "fp16" else 2))
        if form in DYNAMIC_FORMS and self._moments:
            cost = self.row_costs * self._columns / 12 / USABLE_CODES**2
            has_bias = all(weight.bias is not None for weight in self._layer.weights)
            weights = Rounded(np.abs(self._sample), cost)
            product = Product(self._moments, self._energy, weights, has_bias)
            return product.design(form.startswith("per-token"), form.endswith("outliers"))

        noise = self._weights_noise(form, np.ones(len(self.row_costs)))
        if self._moments is None and not (
            self._layer.op == "Gather" and self._layer.weights[0].order == (1, 0)
        ):
            return Design(plain, noise * _BLIND.get(form, 1))
        if form in STATIC_FORMS or self._layer.groups > 1:
            return Design(plain, noise)
        gains = min(self._row_gains(), key=lambda gains: self._weights_noise(form, gains))
        scaled = self._weights_noise(form, gains)
        better = scaled < _WORTH_ROW_SCALES * noise
        return Design(Conditioning(gains), scaled) if better else Design(plain, noise)

    def _row_gains(self) -> list[Array]:
        """Rows with small weights or large inputs are stored larger, so that they round better."""
        squares = np.square(self._sample, dtype=np.float64)
        if self._layer.op == "Gather":  # each entry has its own scale, so each counts alike
            squares /= squares.max(1, keepdims=True) + 1e-60
        sizes = np.sqrt(squares.mean(0))
        sizes = np.maximum(sizes, 1e-3 * sizes.max() + 1e-30)
        spreads = np.sqrt(self.row_costs) + 1e-30
        gains = [sizes ** (1 - share) / spreads**share for share in (0.0, 0.25, 0.4, 0.55)]
        return [np.clip(one / np.median(one), 1 / 64, 64).astype(np.float32) for one in gains]

    def _weights_noise(self, form: Form, gains: Array) -> float:
        sample, costs = self._sample / gains, self.row_costs * gains**2
        if form in BLOCK_FORMS:
            starts = np.arange(0, sample.shape[1], self._block)
            highs = np.maximum(np.maximum.reduceat(sample, starts, axis=1), 0)
            lows = np.minimum(np.minimum.reduceat(sample, starts, axis=1), 0)
            squares = np.square((highs - lows) / (2 ** FORMS[form].weights.bits - 1)).mean(0)
            return float(squares @ np.add.reduceat(costs, starts)) * self._columns / 12
        codes = USABLE_CODES if form == "static" else 127
        return Rounded(np.abs(sample), costs).noise() * self._columns / 12 / codes**2
