"""Making the inputs that the data lacks, as the recipe says, in shapes that suit each sample."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quantry.catalog import limits
from quantry.engine.data.axes import Axes, is_cache, time_axis
from quantry.engine.data.signature import Dim, Input, Shape
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError
from quantry.files.wording import recipe_fields, shape_text


def filled(given: Feed, inputs: Mapping[str, Input]) -> Feed:
    """The given arrays and those that the recipe fills in, in the model's order."""
    lacking = [each for name, each in inputs.items() if each.fill and name not in given]
    if not lacking:
        return given
    shapes = {name: array.shape for name, array in given.items()}
    feed = dict(given)
    # Caches first: masks and positions depend on their length.
    for group in (filter(is_cache, lacking), (each for each in lacking if not is_cache(each))):
        axes = Axes.of(shapes, inputs)
        for each in group:
            shapes[each.name] = _shape(each, axes)
            feed[each.name] = fill_values(each, shapes[each.name], axes.past or 0)
    return {name: feed[name] for name in inputs if name in feed}


def fill_values(each: Input, shape: Shape, past: int) -> Array:
    """The array that an input's `fill` makes in this shape, after `past` cached tokens."""
    check_size(each, shape)
    if each.fill == "positions":
        return positions(each, shape, past)
    if each.dtype.kind == "O":
        return np.full(shape, "", object)
    return np.full(shape, each.fill == "ones", each.dtype)


def positions(each: Input, shape: Shape, past: int) -> Array:
    """Count along the sequence, from the end of the cache."""
    if not shape:
        return np.array(past, each.dtype)
    axis = 0 if len(shape) == 2 and each.batch_axis == 1 else len(shape) - 1
    counted = np.arange(past, past + shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return np.broadcast_to(counted, shape).astype(each.dtype, order="C")


def check_size(each: Input, shape: Shape) -> None:
    """Refuse a shape in which the input would be larger than one sample may be."""
    size = math.prod(length or 1 for length in shape) * each.dtype.itemsize
    excess = f"In the shape {shape_text(shape)}, {each.name!r} has {{}} bytes"
    limits.enforce(size, limits.SAMPLE_BYTES, excess, "Use smaller samples.")


def _shape(each: Input, axes: Axes) -> Shape:
    if each.dims is None:
        raise _unresolved(each, "the model does not declare its shape", [1])
    sizes = [axes.size(each, axis) for axis in range(len(each.dims))]
    if each.fill == "empty":
        axis = time_axis(each)
        if axis is None:
            fix = {"inputs": [{"name": each.name, "fill": "zeros"}]}
            raise InputError(
                "invalid_fill",
                f"The input {each.name!r} cannot be `empty`, because no length is free in "
                f"{shape_text(each.dims)}. Fill it with zeros, by adding {recipe_fields(**fix)} "
                "to the recipe.",
                fix,
            )
        sizes[axis] = 0
    for dim, size in zip(each.dims, sizes, strict=True):
        if size is None:
            axis_name = f"the axis {dim!r}" if dim else "a free axis"
            reason = f"no other input sets {axis_name} of {shape_text(each.dims)}"
            raise _unresolved(each, reason, _with_ones(each.dims, sizes))
    return tuple(size or 0 for size in sizes)


def _with_ones(dims: Sequence[Dim], sizes: Sequence[int | None]) -> list[Dim]:
    """A shape for a recipe, with 1 for each unknown size. The other free axes stay free."""
    return [
        1 if size is None else 0 if size == 0 else dim or f"axis{axis}"
        for axis, (dim, size) in enumerate(zip(dims, sizes, strict=True))
    ]


def _unresolved(each: Input, reason: str, shape: list[Dim]) -> InputError:
    fix = {"inputs": [{"name": each.name, "fill": each.fill, "shape": shape}]}
    return InputError(
        "invalid_fill",
        f"Cannot fill {each.name!r}: {reason}. Put the input in the data, or add "
        f"{recipe_fields(**fix)} to the recipe, with the real size wherever 1 is only a guess.",
        fix,
    )
