"""The array types that the engine passes around, and the values that stand for infinity."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]

FILLER = 1e30
"""From this size on a value is a mask's stand-in for infinity, such as the lowest float."""


def bounded(array: Array) -> Array:
    """Returns the array with zeros in place of NaN, infinity and its stand-ins."""
    return np.where(np.abs(array) < FILLER, array, np.float32(0))
