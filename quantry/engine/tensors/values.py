"""Turning whatever a runtime returns into arrays that can be subtracted."""

from typing import Any

import numpy as np

from quantry.engine.tensors.arrays import FILLER, Array

# float16 ends at 65,504, so a filler shrinks to this size or a little more in it.
_FILLER_IN_HALF = 1e4


def as_array(value: Any) -> Array:
    """Turns an output into an array: maps (ZipMap) become rows, and a sequence one flat array."""
    if value is None:
        return np.zeros(0, np.float32)
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    if isinstance(value, list):
        items = [as_array(item) for item in value]
        if not items:
            return as_array(None)
        if isinstance(value[0], dict):
            return np.stack(items)
        return np.concatenate([item.ravel() for item in items])
    return np.asarray(value)


def map_keys(value: Any) -> tuple[Any, ...]:
    """The keys of an output's maps, in the order of `as_array`. Other outputs have none."""
    first = value[0] if isinstance(value, list) and value else value
    return tuple(sorted(first)) if isinstance(first, dict) else ()


def element_shapes(value: Any) -> tuple[tuple[int, ...], ...]:
    """The shapes of a sequence's tensors, which `as_array` loses. Other outputs have none."""
    items = value if isinstance(value, list) else []
    return tuple(item.shape for item in items if isinstance(item, np.ndarray))


def ordinary(values: Array) -> Array:
    """Marks the values that are neither NaN nor as good as infinite."""
    return np.asarray(np.abs(values) < np.float64(FILLER))


def without_specials(golden: Array, got: Array) -> tuple[Array, Array, bool]:
    """Zeroes both arrays wherever either is NaN or infinite, and says if they matched there."""
    plain = ordinary(golden) & ordinary(got)
    same_infinity = ~ordinary(golden) & (np.sign(golden) == np.sign(got))
    same = (np.isnan(golden) & np.isnan(got)) | (same_infinity & (np.abs(got) >= _FILLER_IN_HALF))
    return np.where(plain, golden, 0), np.where(plain, got, 0), bool((plain | same).all())


def corner(values: Array, shape: tuple[int, ...]) -> Array:
    """A view of the array that ends where `shape` does on each axis, or sooner."""
    return values[tuple(map(slice, shape))] if shape else values


def padded(values: Array, shape: tuple[int, ...]) -> Array:
    """Grows the array to `shape`, with zeros after the end of each axis."""
    if values.shape == shape:
        return values
    grown = np.zeros(shape, values.dtype)
    grown[tuple(map(slice, values.shape))] = values
    return grown
