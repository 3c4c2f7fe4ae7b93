"""Which positions of an output count, going by an input that marks padding."""

import re

import numpy as np

from quantry.engine.tensors.arrays import Array, Feed

# Only names that always mean "1 is real". PyTorch's `key_padding_mask` means the opposite.
_MARKS_REAL_POSITIONS = re.compile(r"(.*[^a-z])?(attention|attn|input)_?masks?(:\d+)?|mask")


def padding_mask(feed: Feed) -> str | None:
    """Names the input that marks real positions: the only one so named, with rows of 0s and 1s."""
    found = [
        name
        for name, values in feed.items()
        if _MARKS_REAL_POSITIONS.fullmatch(name.lower())
        and values.ndim == 2
        and values.dtype.kind in "biuf"
        and ((values == 0) | (values == 1)).all()
        and values.any()
    ]
    return found[0] if len(found) == 1 else None


def align(feed: Feed, name: str, shape: tuple[int, ...]) -> Array | None:
    """The mask as booleans that broadcast to `shape`, or None if its axes are not found there."""
    mask = feed[name]
    if mask.shape[:1] != shape[:1] or mask.ndim == 0:
        return None
    if _covers_a_cache(feed, mask, shape):
        mask = mask[:, mask.shape[1] - shape[1] :]
    inner = mask.shape[1:]
    for start in range(1, len(shape) - len(inner) + 1):
        if shape[start : start + len(inner)] == inner:
            after = len(shape) - start - len(inner)
            return np.not_equal(mask, 0).reshape(shape[0], *[1] * (start - 1), *inner, *[1] * after)
    return None


def _covers_a_cache(feed: Feed, mask: Array, shape: tuple[int, ...]) -> bool:
    """A decoder's mask spans past and new tokens, and its logits only the new ones."""
    return (
        mask.ndim == 2
        and len(shape) == 3
        and shape[1] < mask.shape[1]
        and any(values.shape == shape[:2] for values in feed.values())
    )
