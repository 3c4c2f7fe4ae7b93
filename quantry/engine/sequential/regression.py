"""Moving a layer's weights so that, on its inputs as they really are, it gives what it should."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from quantry.engine.compute.parallel import ordered_map
from quantry.engine.compute.spill import spilled
from quantry.engine.graph.layers import Layer, Weight, slabs
from quantry.engine.tensors.arrays import Array

# The shares of the Hessian's diagonal that are tried as the ridge. Held-out rows choose.
_RIDGES = (0.03, 0.2, 1.0)
# These are judgements: a channel's least ridge, as a share of the usual one's, and enough columns
# to tell which ridge is best.
_LEAST_SHARE, _CHECKED_COLUMNS = 0.01, 128


@dataclass(frozen=True)
class Rows:
    """A layer's input rows in the quantized model, and how they and its surroundings are off."""

    inputs: Array
    missing: Array
    """The float model's input rows, less these."""
    owed: Array | None = None
    """What the residual stream that the layer adds into lacks."""

    def hessian(self, blocks: int) -> Array:
        """The mean outer product of the input rows, for each of so many blocks of channels."""
        return np.stack([_mean_product(one, one) for one in np.hsplit(self.inputs, blocks)])

    def shortfall(self, matrix: Array, columns: slice) -> Array:
        """What the layer's output lacks in these columns, whose weights are `matrix`."""
        through = self.missing @ matrix
        return through if self.owed is None else through + self.owed[:, columns]


@dataclass(frozen=True)
class Ridge:
    """A ridge regression on some rows. Each block of channels explains what the others left."""

    inputs: Array
    factors: Sequence[tuple[Array, bool]]

    @classmethod
    def of(cls, inputs: Array, hessian: Array, share: float) -> "Ridge | None":
        """None if rounding has left a block of the Hessian indefinite."""
        diagonals = np.diagonal(hessian, axis1=1, axis2=2)
        ridges = np.float32(share) * (diagonals + _LEAST_SHARE * np.median(diagonals))
        damped = (block + np.diag(ridge) for block, ridge in zip(hessian, ridges, strict=True))
        try:
            return cls(
                inputs, [cho_factor(one.T, overwrite_a=True, check_finite=False) for one in damped]
            )
        except LinAlgError:
            return None

    def fit(self, wanted: Array) -> Array:
        """The weights with which the inputs come nearest to these rows."""
        found, blocks = list[Array](), np.hsplit(self.inputs, len(self.factors))
        for index, (block, factor) in enumerate(zip(blocks, self.factors, strict=True)):
            if index:
                wanted = wanted - blocks[index - 1] @ found[-1]
            found.append(cho_solve(factor, block.T @ wanted / len(block), check_finite=False))
        return np.vstack(found)


def corrected(
    layer: Layer, hessian: Array, fitted: Rows, held_out: Rows, means: Rows
) -> Layer | None:
    """The layer with its weights moved, or None if no regression helps on the held-out rows."""
    if fitted.owed is None and not fitted.missing.any():
        return None
    if (ridge := _best_ridge(layer, hessian, fitted, held_out)) is None:
        return None
    # For many columns it is cheaper to explain the missing inputs once, and then apply the weights.
    through = None
    if fitted.owed is None and layer.channels < min(layer.columns, len(fitted.inputs)):
        through = np.hstack([*ordered_map(ridge.fit, np.array_split(fitted.missing, 2, 1))])

    def moved(weight: Weight) -> Weight:
        result, offset = np.empty(weight.shape, np.float32), np.empty(weight.shape[1], np.float32)

        def move(columns: slice) -> None:
            matrix = weight.matrix(columns)
            if through is None:
                change = ridge.fit(fitted.shortfall(matrix, columns))
            else:
                change = through @ matrix
            result[:, columns] = matrix + change
            offset[columns] = (means.shortfall(matrix, columns) - means.inputs @ change)[0]

        list(ordered_map(move, slabs(*weight.shape, fewest=2)))
        bias = None if weight.bias is None else weight.bias + offset
        return replace(weight, stored=weight.from_matrix(spilled(result)), bias=bias)

    return replace(layer, weights=tuple(map(moved, layer.weights)))


def _best_ridge(layer: Layer, hessian: Array, fitted: Rows, held_out: Rows) -> Ridge | None:
    checked = slice(None, None, max(1, layer.columns // _CHECKED_COLUMNS))
    matrix = np.hstack([weight.matrix(checked) for weight in layer.weights])
    wanted, lacking = (rows.shortfall(matrix, checked) for rows in (fitted, held_out))

    def tried(share: float) -> tuple[float, Ridge | None]:
        if (ridge := Ridge.of(fitted.inputs, hessian, share)) is None:
            return np.inf, None
        return float(np.square(lacking - held_out.inputs @ ridge.fit(wanted)).sum()), ridge

    unmoved = float(np.square(lacking).sum()), None
    return min([unmoved, *ordered_map(tried, _RIDGES)], key=lambda one: one[0])[1]


def _mean_product(left: Array, right: Array) -> Array:
    """In two halves, whatever the number of cores, so that the sum is always the same."""
    shares = zip(np.array_split(left, 2), np.array_split(right, 2), strict=True)
    return np.asarray(sum(ordered_map(lambda pair: pair[0].T @ pair[1], shares)) / len(left))
