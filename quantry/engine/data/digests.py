"""The hashes by which samples are recognised. Saved profiles record them, so none may change."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping

import numpy as np

from quantry.engine.data.fills import fill_values
from quantry.engine.data.signature import Input
from quantry.engine.tensors.arrays import Array, Feed

_ATTENTION_MASK = re.compile(r"(attention|attn|input)_?mask", re.I)


def feed_digest(feed: Feed) -> str:
    """The hash of a feed's names, types, shapes and values."""
    digest = hashlib.sha256()
    for name, array in sorted(feed.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        is_text = array.dtype.hasobject
        digest.update(json.dumps(array.tolist()).encode() if is_text else array.tobytes())
    return digest.hexdigest()


def bare_row(row: Feed, inputs: Mapping[str, Input]) -> Feed:
    """A row as it is hashed, without what depends on its batch: padding and filled inputs."""
    given = {name: array for name, array in row.items() if not _is_filled(array, inputs[name])}
    unmasked = _without_masked_ends(given)
    return {name: _without_final_zeros(array, inputs[name]) for name, array in unmasked.items()}


def rounded_feeds(feed: Feed, stored: Feed) -> Iterator[Feed]:
    """The feed as it would be if the user had saved the `stored` arrays in a narrower float type.

    They are rounded from the stored type, because rounding twice gives other values now and then.
    """
    for narrow in map(np.dtype, (np.float16, np.float32)):
        with np.errstate(all="ignore"):
            rounded = {
                name: stored[name].astype(narrow).astype(array.dtype)
                for name, array in feed.items()
                if name in stored
                and array.dtype.kind == stored[name].dtype.kind == "f"
                and narrow.itemsize < min(array.dtype.itemsize, stored[name].dtype.itemsize)
            }
        # Values that all vanish in that type are no copy of a silent sample.
        if any(array.any() for array in rounded.values()):
            yield feed | rounded


def _is_filled(array: Array, each: Input) -> bool:
    return each.fill is not None and np.array_equal(array, fill_values(each, array.shape, 0))


def _without_masked_ends(row: Feed) -> Feed:
    """A row of tokens from its first real one to its last."""
    name = next(filter(_ATTENTION_MASK.search, row), None)
    if name is None or (mask := row[name]).ndim != 2 or len(mask) != 1:
        return row
    real = np.flatnonzero(mask[0])
    if not real.size:
        return row
    trimmed = {
        key: array[:, real[0] : real[-1] + 1] if array.shape[:2] == mask.shape else array
        for key, array in row.items()
    }
    if (trimmed[name] == 1).all():
        del trimmed[name]
    return trimmed


def _without_final_zeros(array: Array, each: Input) -> Array:
    """An array without the zeros at the end of each axis whose length the model leaves free."""
    if array.dtype.hasobject:
        return array
    for axis, dim in enumerate(each.dims or ()):
        if isinstance(dim, int) or array.shape[axis] < 2:
            continue
        along = np.moveaxis(array, axis, 0)
        if not along[-1].any():
            used = np.flatnonzero(along.any(axis=tuple(range(1, along.ndim))))
            array = np.moveaxis(along[: used.max(initial=0) + 1], 0, axis)
    return array
