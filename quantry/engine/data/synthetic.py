"""Made-up feeds: for jobs with no data, and for timing a model at chosen shapes."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import REARRANGING
from quantry.engine.data.axes import Axes, is_cache, is_cache_flag, is_mask, is_positions, time_axis
from quantry.engine.data.fills import check_size, fill_values, positions
from quantry.engine.data.signature import Input, Shape, model_inputs
from quantry.engine.graph.name_patterns import matching
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError
from quantry.files.wording import shape_text
from quantry.schemas.inputs import InputRule

# A judgement, not tuned: a short sentence, which every sequence model takes.
_LENGTH = 32
_IMAGE_SIDE = 224
"""ImageNet's size, and a multiple of every usual stride and patch size."""
# One second at 16 kHz, the usual rate of speech models.
_AUDIO_LENGTH = 16_000
_AUDIO = re.compile(r"audio|wav|speech|signal|input_values", re.IGNORECASE)
_KEEP_VALUES = {"Cast", *REARRANGING}


def synthetic_feed(
    model: ir.Model,
    rules: Sequence[InputRule],
    shapes: Mapping[str, Sequence[int]],
    like: Feed | None = None,
) -> Feed:
    """A plausible feed, the same every time, with the inputs that `shapes` names in those shapes.

    The other inputs follow where they share an axis. Values come from `like`, a real sample,
    repeated or cut to size.
    """
    like = like or {}
    inputs = model_inputs(model, rules)
    sizes = _all_shapes(inputs, _asked(shapes, inputs), like)
    axes = Axes.of(sizes, inputs)
    same_past = axes.past == Axes.of({n: like[n].shape for n in sizes if n in like}, inputs).past
    values = {value.name: value for value in model.graph.inputs}
    rng = np.random.default_rng(0)
    feed = {}
    for name, each in inputs.items():
        if name not in sizes:
            continue
        shape, real = sizes[name], like.get(name)
        check_size(each, shape)
        if real is not None and real.shape == shape and same_past:
            feed[name] = real
        elif is_cache_flag(each) and axes.past is not None:
            feed[name] = np.full(shape, axes.past > 0)
        elif is_positions(each) and each.fill in (None, "positions"):
            feed[name] = positions(each, shape, axes.past or 0)
        elif each.fill in ("zeros", "ones"):
            feed[name] = fill_values(each, shape, past=0)
        elif real is not None and real.size and real.ndim == len(shape) and not _is_padding(each):
            feed[name] = _resized(real, shape)
        else:
            feed[name] = _invented(each, shape, _table_rows(values[name]), axes, rng)
    return feed


def _asked(shapes: Mapping[str, Sequence[int]], inputs: Mapping[str, Input]) -> dict[str, Shape]:
    """The shape asked for each input, in the model's order, whatever the order of the patterns.

    An input's own name wins, then the pattern that matches fewer inputs, then the longer one.
    """
    matches = {pattern: matching(pattern, inputs, "input") for pattern in shapes}
    ranked = sorted(shapes, key=lambda pattern: (-len(matches[pattern]), len(pattern), pattern))
    winners = {name: pattern for pattern in ranked for name in matches[pattern]}
    asked = {
        name: tuple(shapes[name if name in shapes else winners[name]])
        for name in inputs
        if name in winners
    }
    for name, shape in asked.items():
        if min(shape, default=0) < 0 or not inputs[name].takes(shape):
            raise InputError(
                "shape_mismatch",
                f"`benchmark.shapes` gives {name!r} the shape {shape_text(shape)}, but the model "
                f"takes {shape_text(inputs[name].dims)}. Give a size for every axis.",
            )
    return asked


def _all_shapes(
    inputs: Mapping[str, Input], asked: dict[str, Shape], like: Feed
) -> dict[str, Shape]:
    shapes = dict(asked)
    rest = (
        each
        for name, each in inputs.items()
        if name not in asked and (name in like or each.fill or not each.optional)
    )
    # Tokens first, then caches, then the masks and positions that depend on both.
    for each in sorted(rest, key=lambda e: 2 if is_mask(e) or is_positions(e) else is_cache(e)):
        real = like.get(each.name)
        if each.dims is None:
            shapes[each.name] = (1, _LENGTH) if real is None else real.shape
            continue
        now = Axes.of(shapes, inputs)
        before = Axes.of({name: like[name].shape for name in shapes if name in like}, inputs)
        sizes = []
        for axis in range(len(each.dims)):
            size = now.size(each, axis)
            if real is not None and (size is None or before.size(each, axis) != real.shape[axis]):
                size = real.shape[axis]  # the real sample shows no tie between the two
            if now.past is None and is_cache(each) and axis == time_axis(each):
                size = _past_under_mask(asked, inputs, now) or size
            sizes.append(_usual_size(each, axis) if size is None else size)
        shapes[each.name] = tuple(sizes)
    return shapes


def _past_under_mask(asked: Mapping[str, Shape], inputs: Mapping[str, Input], axes: Axes) -> int:
    """The length of the cache that is implied by a mask longer than the tokens."""
    lengths = [shape[-1] for name, shape in asked.items() if shape and is_mask(inputs[name])]
    return max(0, lengths[0] - axes.sequence) if lengths and axes.sequence else 0


def _usual_size(each: Input, axis: int) -> int:
    dims = each.dims or ()
    if is_cache(each) and axis == time_axis(each):
        return 0
    if axis == each.batch_axis and (len(dims) > 1 or "batch" in str(dims[0]).lower()):
        return 1
    if each.dtype.kind == "f" and len(dims) < 4 and _AUDIO.search(each.name):
        return _AUDIO_LENGTH if len(dims) < 3 or dims[1] == 1 else _LENGTH
    if len(dims) == 4 and not is_cache(each) and not is_mask(each):
        if "channel" in str(dims[axis]).lower():
            return 3
        if 3 in (dims[1], dims[3]) or dims[1] == 1 or "channel" in str(dims[1]).lower():
            return _IMAGE_SIDE
    return _LENGTH


def _is_padding(each: Input) -> bool:
    """Whether the input is a padding mask, which would hide real tokens if it were repeated."""
    return is_mask(each) and each.dtype.kind in "biu"


def _resized(array: Array, shape: Shape) -> Array:
    array = array[tuple(map(slice, shape))]  # cut first, so that no step is larger than the result
    for axis, size in enumerate(shape):
        # `take` can wrap by itself, but in time that grows with the square of the size.
        array = array.take(np.arange(size) % max(array.shape[axis], 1), axis)
    return array


def _invented(
    each: Input, shape: Shape, table_rows: int | None, axes: Axes, rng: np.random.Generator
) -> Array:
    values: Array | int | str
    if each.dtype.kind == "O":
        values = "text"
    elif is_mask(each) or each.dtype.kind == "b":
        values = 1
    elif table_rows:
        highest = min(table_rows - 1, np.iinfo(each.dtype).max if each.dtype.kind != "f" else 255)
        values = rng.integers(0, highest, shape, endpoint=True)
    elif each.dtype.kind == "f":
        values = rng.standard_normal(shape, np.float32) if shape else 1  # a scalar is some gain
    elif each.dtype.itemsize == 1:
        values = rng.integers(0, np.iinfo(each.dtype).max, shape, endpoint=True)
    elif len(shape) > 1:
        values = 0  # the one index that every table has
    else:
        values = (axes.sequence or 1) if "len" in each.name.lower() else 1
    return np.full(shape, values, each.dtype)


def _table_rows(indices: ir.Value) -> int | None:
    """The size of the smallest table that these values are seen to index."""
    rows, pending, seen = [], [indices], {indices}
    while pending:
        for node, position in pending.pop().uses():
            if node.op_type in _KEEP_VALUES and position == 0:
                pending += [value for value in node.outputs if value not in seen]
                seen.update(node.outputs)
            elif node.op_type == "Gather" and position == 1 and (table := node.inputs[0]):
                tensor = ir.convenience.get_const_tensor(table)
                axis = node.attributes.get_int("axis", 0)
                if tensor is not None and -len(tensor.shape) <= axis < len(tensor.shape):
                    rows.append(tensor.shape.numpy()[axis])
    return min(rows, default=None)
