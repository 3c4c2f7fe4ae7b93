"""The sizes of free axes, worked out from the arrays at hand.

Exporters name axes freely, and often wrongly: a mask that covers past and new tokens may be called
`past_sequence_length + 1`, `total_sequence_length` or plain `sequence_length`. So the parts that
inputs play in a sequence model count for more than the names of their axes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from quantry.engine.data.signature import Input, Shape

_CACHE = re.compile(r"past|cache", re.IGNORECASE)
_POSITIONS = re.compile(r"position_?ids|cache_position|^positions$", re.IGNORECASE)
_TIME_AXIS_NAMES = ("past", "seq|len|time|token")


def is_mask(each: Input) -> bool:
    """Whether the input's name says that it is a mask."""
    return "mask" in each.name.lower()


def is_positions(each: Input) -> bool:
    """Whether the input numbers the positions of a sequence, by its name or its `fill`."""
    named = each.dtype.kind in "iu" and bool(_POSITIONS.search(each.name))
    return each.fill == "positions" or named


def is_cache_flag(each: Input) -> bool:
    """Whether the input tells a merged decoder that there is a past, as `use_cache_branch` does."""
    return each.dtype.kind == "b" and bool(_CACHE.search(each.name)) and not is_mask(each)


def is_cache(each: Input) -> bool:
    """Whether the input is part of a key-value cache, by its name and shape or its `fill`."""
    if each.fill == "empty":
        return True
    # The name alone is not enough: a forecaster's `past_values` are its main input.
    has_heads = len(each.dims or ()) > 3 or "key" in each.name.lower()
    named = bool(_CACHE.search(each.name)) and not is_mask(each)
    return named and has_heads and each.dtype.kind == "f"


def time_axis(cache: Input) -> int | None:
    """The axis along which a cache grows."""
    dims = cache.dims or ()
    free = [axis for axis, dim in enumerate(dims) if dim == 0 or not isinstance(dim, int)]
    if len(free) > 1 or cache.fill != "empty" or "batch" in str(dims).lower():
        free = [axis for axis in free if axis != cache.batch_axis]
    for pattern in _TIME_AXIS_NAMES:
        for axis in free:
            if re.search(pattern, str(dims[axis]), re.IGNORECASE):
                return axis
    return free[-1] if free else None


def _of_encoder(each: Input) -> bool:
    return "encoder" in each.name.lower()


@dataclass(frozen=True)
class Axes:
    """What the known shapes say about the other inputs."""

    named: Mapping[str, int]
    batch: int | None
    sequence: int | None
    """The number of new tokens."""
    past: int | None
    """The number of tokens in the cache."""

    @classmethod
    def of(cls, shapes: Mapping[str, Shape], inputs: Mapping[str, Input]) -> "Axes":
        """Gather what these shapes say. Where two disagree, the earlier counts."""
        known = [(inputs[name], shape) for name, shape in shapes.items() if shape]
        plain = [(each, shape) for each, shape in known if not is_cache(each)]
        named: dict[str, int] = {}
        for each, shape in sorted(known, key=lambda pair: (is_cache(pair[0]), is_mask(pair[0]))):
            for dim, size in zip(each.dims or (), shape, strict=False):
                if isinstance(dim, str):
                    named.setdefault(dim, size)
        pasts = (
            shape[axis]
            for each, shape in known
            if is_cache(each) and not _of_encoder(each) and (axis := time_axis(each)) is not None
        )
        past = next(pasts, None)
        batches = (
            shape[each.batch_axis]
            for each, shape in known
            if len(shape) > 1 or (each.dims and not each.fixed_batch)
        )
        tokens = [(each, shape) for each, shape in plain if len(shape) > 1 and not is_mask(each)]
        tokens.sort(key=lambda pair: (_of_encoder(pair[0]), pair[0].dtype.kind not in "iu"))
        sequence = next((shape[0 if each.batch_axis == 1 else 1] for each, shape in tokens), None)
        return cls(named, next(batches, None), sequence, past)

    def size(self, each: Input, axis: int) -> int | None:
        """The size that an axis of an input should have, or None if nothing at hand says."""
        dims = each.dims or ()
        dim = dims[axis]
        if isinstance(dim, int):
            return dim
        if is_cache(each) and axis == time_axis(each) and not _of_encoder(each):
            return self.past
        is_last = axis == len(dims) - 1
        if self.sequence is not None and self._spans_past(each, axis):
            return (self.past or 0) + self.sequence
        if dim is not None and dim in self.named:
            return self.named[dim]
        if is_positions(each) and is_last:
            return self.sequence
        if axis == each.batch_axis:
            return self.batch
        if not is_cache(each) and (each.dtype.kind in "biu" or is_mask(each)):
            return None if _of_encoder(each) else self.sequence
        return None

    def _spans_past(self, each: Input, axis: int) -> bool:
        dims = each.dims or ()
        if self.past is None or _of_encoder(each) or axis == 0:
            return False
        return (is_mask(each) and axis == len(dims) - 1) or "+" in str(dims[axis])
