"""Moving a layer's weights so that, on its inputs as they really are, it gives what it should."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from quantry.engine.compute.parallel import cores, ordered_map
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

    @cached_property
    def hessian(self) -> Array:
        """The mean outer product of the input rows."""
        return _mean_product(self.inputs, self.inputs)

    def shortfall(self, matrix: Array, columns: slice) -> Array:
        """What these columns of the layer's output lack, if its weights stay as they are."""
        through = self.missing @ matrix[:, columns]
        return through if self.owed is None else through + self.owed[:, columns]


def correction(matrix: Array, fitted: Rows, held_out: Rows) -> Array | None:
    """What to add to the weights, or None if no regression helps on the held-out rows."""
    if fitted.owed is None and not fitted.missing.any():
        return None
    if matrix.shape[1] <= len(matrix):
        pull = _mean_product(fitted.inputs, fitted.shortfall(matrix, slice(None)))
    else:  # the same, in the cheaper order
        pull = _mean_product(fitted.inputs, fitted.missing) @ matrix
        pull += 0 if fitted.owed is None else _mean_product(fitted.inputs, fitted.owed)
    checked = slice(None, None, max(1, matrix.shape[1] // _CHECKED_COLUMNS))
    lacking, hessian = held_out.shortfall(matrix, checked), fitted.hessian
    ridge = np.diag(np.diag(hessian) + _LEAST_SHARE * np.median(np.diag(hessian)))
    least, best = float(np.square(lacking).sum()), None
    for share in _RIDGES:
        try:
            factor = cho_factor(hessian + np.float32(share) * ridge, check_finite=False)
        except LinAlgError:
            continue
        moved = cho_solve(factor, pull[:, checked], check_finite=False)
        if (left := float(np.square(lacking - held_out.inputs @ moved).sum())) < least:
            least, best = left, factor
    return None if best is None else np.asarray(cho_solve(best, pull, check_finite=False))


def _mean_product(left: Array, right: Array) -> Array:
    shares = zip(np.array_split(left, cores()), np.array_split(right, cores()), strict=True)
    return np.asarray(sum(ordered_map(lambda pair: pair[0].T @ pair[1], shares)) / len(left))
