"""One layer to be quantized, with all that is known about it whichever form it takes."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from quantry.catalog.targets import Target
from quantry.engine.algorithms.binarisation.solutions import PackedLayer
from quantry.engine.algorithms.gptq.fitting import GPTQ_RESIDUAL_SHARE, damping
from quantry.engine.algorithms.gptq.rounding import factorise
from quantry.engine.algorithms.scale_migration import SAMPLED_COLUMNS
from quantry.engine.calibration.hessians import InputStatistics, in_blocks
from quantry.engine.compute.algebra import Algebra
from quantry.engine.graph.layers import Layer, slabs
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True, eq=False)
class LayerProblem:
    """A layer, the recipe's settings for it, and what calibration showed of its input.

    Noise is always the squared error in one row of the layer's output.
    """

    layer: Layer
    target: Target
    block_size: int
    power_of_two: bool = False
    """Calibrated scales have to be powers of two."""
    statistics: InputStatistics | None = None
    packed: PackedLayer | None = None
    """The layer with one-bit weights, if it was trained or asked for them and can have them."""
    input_peak: float | None = None
    """The largest magnitude of its input, if the profile has a finite one."""
    algebra: Algebra = field(default_factory=Algebra)

    @property
    def columns(self) -> int:
        """The number of output channels, over all the layer's weights."""
        return self.layer.columns

    @cached_property
    def has_bias(self) -> bool:
        """Whether each of the layer's weights has a bias that a correction can be added to."""
        return all(weight.bias is not None for weight in self.layer.weights)

    @cached_property
    def row_costs(self) -> Array:
        """What a squared error in each row of the weights costs, once GPTQ has done its part."""
        return self._pivots + self.table_cost

    @cached_property
    def table_cost(self) -> float:
        """What such an error costs in a tied table, which counts as much as a typical row."""
        return float(np.median(self._pivots)) if self.layer.table and self.statistics else 0.0

    @cached_property
    def sampled_columns(self) -> Array:
        """Enough columns of the weights to predict noise from, laid out as rows."""
        stride = max(1, self.columns // SAMPLED_COLUMNS)
        weights = self.layer.weights if self.layer.input else self.layer.weights[:1]
        return np.vstack([weight.matrix(slice(None, None, stride)).T for weight in weights])

    @cached_property
    def row_energy(self) -> Array:
        """The squared length of each row of the weights: what an error in that input costs."""
        matrices = (w.matrix(slab) for w in self.layer.weights for slab in slabs(*w.shape))
        return np.asarray(sum(np.einsum("kn,kn->k", matrix, matrix) for matrix in matrices))

    def activation_noise(self, input_scale: float, output_scale: float) -> float:
        """The noise from rounding the layer's input and output to steps of these sizes."""
        if self.statistics is None:
            return 0.0
        return (input_scale**2 * float(self.row_energy.sum()) + output_scale**2 * self.columns) / 12

    @cached_property
    def _pivots(self) -> Array:
        layer, statistics = self.layer, self.statistics
        if statistics is None:
            return np.ones(layer.weights[0].shape[0])
        hessian = None if layer.window else statistics.hessian()
        if hessian is None:
            by_group = in_blocks(statistics.variance[None], layer.taps, layer.groups)[:, 0]
            share = GPTQ_RESIDUAL_SHARE if statistics.stored is not None else 1
            return np.asarray(by_group.mean(0) * share + 1e-30)
        if layer.op == "MatMul" and not self.has_bias:
            # With no bias to correct, the inputs' mean multiplies the error too.
            mean = in_blocks(statistics.mean[None], 1, len(hessian))
            hessian += mean.transpose(0, 2, 1) * mean
        damped = damping(statistics, hessian.shape[1])
        return np.concatenate([factorise(block, damped, self.algebra).pivots for block in hessian])
