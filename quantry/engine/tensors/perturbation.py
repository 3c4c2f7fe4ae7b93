"""Changing inputs by a rounding error, to see how far a model amplifies one."""

import numpy as np

from quantry.engine.tensors.arrays import Array, Feed


def perturbed(feed: Feed) -> Feed | None:
    """The feed with its float values moved to a neighbouring float, or None if none can be.

    Round values, such as 0, 1 and 0.5, stay as they are: they may be masks, counts or scales, where
    the least change means something else. The same feed always gives the same result.
    """
    random = np.random.default_rng(0)
    moved = {
        name: _moved(values, random) if values.dtype.kind == "f" else values
        for name, values in feed.items()
    }
    floats = (name for name, values in feed.items() if values.dtype.kind == "f")
    same = all(np.array_equal(moved[name], feed[name], equal_nan=True) for name in floats)
    return None if same else moved


def _moved(values: Array, random: np.random.Generator) -> Array:
    towards = np.where(random.random(values.shape) < 0.5, -np.inf, np.inf).astype(values.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        is_round = values * 16 == np.round(values * 16)
        return np.where(is_round, values, np.nextafter(values, towards))
