"""How an array's axes map to those that an input declares, where only one way does."""

from dataclasses import dataclass

from quantry.engine.data.signature import Input, Shape, fits
from quantry.errors import InputError
from quantry.files.wording import shape_text


@dataclass(frozen=True)
class AxisFit:
    """How an array's axes are read, to fit those of an input."""

    shape: Shape
    """The array's shape, with axes of size one added or dropped."""
    batched: bool
    """Whether the first axis is the model's batch axis, of any length. Otherwise it counts runs."""


def read_stack(shape: Shape, expected: Input) -> AxisFit:
    """Fit the axes of an array that holds every sample."""
    dims = expected.dims
    if dims is None:
        return AxisFit(shape, batched=True)
    if shape[:1] == (1,) and _is_batch(shape[1:], expected):
        return AxisFit(shape[1:], batched=True)
    if shape and fits(shape[1:], dims):
        return AxisFit(shape, batched=False)
    return AxisFit(_as_batch(shape, expected, "The data"), batched=True)


def read_sample(shape: Shape, expected: Input, where: str) -> Shape:
    """The shape in which one sample's array fits. It may still differ from a fixed batch size."""
    if expected.takes(shape):
        return shape
    if shape[:1] == (1,) and expected.takes(shape[1:]):
        return shape[1:]
    batched = (*shape[: expected.batch_axis], 1, *shape[expected.batch_axis :])
    if expected.takes(batched):
        return batched
    return _as_batch(shape, expected, where)


def _is_batch(shape: Shape, expected: Input) -> bool:
    dims = expected.dims or ()
    return bool(shape and dims) and expected.batch_axis == 0 and fits(shape[1:], dims[1:])


def _as_batch(shape: Shape, expected: Input, where: str) -> Shape:
    if _is_batch(shape, expected):
        return shape
    # No batch axis, or none for a single channel, as with grey images.
    ones = [0, *(axis for axis, dim in enumerate(expected.dims or ()) if dim == 1)]
    candidates = {(*shape[:axis], 1, *shape[axis:]) for axis in ones}
    axis_fits = sorted(each for each in candidates if _is_batch(each, expected))
    if len(axis_fits) == 1:
        return axis_fits[0]
    if axis_fits:
        fix = f"It could mean {' or '.join(map(shape_text, axis_fits))}: save it with every axis."
    else:
        fix = _fix(shape, expected)
    raise InputError(
        "shape_mismatch",
        f"{where} gives {expected.name!r} the shape {shape_text(shape)}, but the model takes "
        f"{shape_text(expected.dims)}. {fix}",
    )


def _fix(shape: Shape, expected: Input) -> str:
    dims = expected.dims or ()
    if len(dims) == 4 and len(shape) >= 3:
        a, b, c = shape[-3:]
        if fits((c, a, b), dims[1:]):
            return (
                "The data has channels last (NHWC) and the model wants them first (NCHW): "
                "transpose it with `numpy.moveaxis(array, -1, -3)`."
            )
        if fits((b, c, a), dims[1:]):
            return (
                "The data has channels first (NCHW) and the model wants them last (NHWC): "
                "transpose it with `numpy.moveaxis(array, -3, -1)`."
            )
    if expected.batch_axis != 0 or not dims:
        return (
            "Its first axis is not the batch, so save each sample as the model takes it, under "
            f"keys like `0/{expected.name}`."
        )
    return "Prepare the samples as you do for inference."
