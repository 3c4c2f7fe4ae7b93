"""Cutting and joining a dataset's arrays into runs of the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from quantry.catalog import limits
from quantry.engine.context import Context
from quantry.engine.data.shapes import AxisFit, read_sample, read_stack
from quantry.engine.data.signature import Input
from quantry.engine.data.stored import LABELS, Arrays, StoredArray
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError
from quantry.files.wording import quoted, shape_text


@dataclass(frozen=True)
class Runs:
    """A dataset as numbered runs of the model, which are loaded when they are asked for."""

    count: int
    load: Callable[[int], Feed]
    """Gives a run's inputs, in the model's shapes but their stored types, and any labels."""
    name: Callable[[int], str]
    batch: int = 1
    """How many of the user's samples were joined into each run, for a model's fixed batch."""


def runs_of_stacks(arrays: Arrays, inputs: Mapping[str, Input], context: Context) -> Runs:
    """Cut stacked arrays into runs of one row, or of as many as a fixed batch takes.

    A scalar is shared by every run.
    """
    shared = {
        name: array
        for name, array in arrays.items()
        if name in inputs and not array.shape and not inputs[name].dims
    }
    stacks = {name: arrays[name] for name in inputs if name in arrays and name not in shared}
    if any(array.shape == (0,) for array in stacks.values()):
        raise no_samples()
    axis_fits = {name: read_stack(array.shape, inputs[name]) for name, array in stacks.items()}
    fixed = (inputs[name].fixed_batch for name, fit in axis_fits.items() if fit.batched)
    batch = next(filter(None, fixed), 1)
    steps = {
        name: (inputs[name].fixed_batch or batch) if fit.batched else 1
        for name, fit in axis_fits.items()
    }
    if len({fit.shape[0] / steps[name] for name, fit in axis_fits.items()}) > 1:
        lengths = ", ".join(f"{name!r} has {r.shape[0]}" for name, r in axis_fits.items())
        raise InputError(
            "sample_count_mismatch",
            f"The arrays differ in their number of samples: {lengths}. Make their first axes "
            "agree, or save each sample under keys like `0/INPUT`.",
        )
    count = 1
    if axis_fits:
        first = next(iter(axis_fits))
        count = _whole_batches(axis_fits[first].shape[0], steps[first], context)
        if LABELS in arrays and LABELS not in inputs:
            stacks[LABELS], steps[LABELS] = arrays[LABELS], steps[first]
            axis_fits[LABELS] = _stacked_labels(arrays[LABELS], axis_fits[first])
    stacks = {name: array.reshaped(axis_fits[name].shape) for name, array in stacks.items()}

    def load(run: int) -> Feed:
        parts = {
            name: array.rows(run * steps[name], steps[name])
            if axis_fits[name].batched
            else array.row(run)
            for name, array in stacks.items()
        }
        return _loaded(parts | shared)

    joined = batch if set(steps.values()) == {batch} and _all_batched(axis_fits) else 1
    return Runs(count, load, lambda run: f"sample {run * batch}", joined)


def _all_batched(axis_fits: Mapping[str, AxisFit]) -> bool:
    return all(fit.batched for fit in axis_fits.values())


def runs_of_records(
    records: Mapping[str, Arrays], inputs: Mapping[str, Input], context: Context
) -> Runs:
    """Make a run of each record, or regroup their rows if the model's fixed batch needs that."""
    shaped = {name: _shaped(arrays, inputs, sentence(name)) for name, arrays in records.items()}
    names = list(shaped)
    misfit = next(
        (
            (name, inputs[key])
            for name, arrays in shaped.items()
            for key, array in arrays.items()
            if key in inputs and not inputs[key].takes(array.shape)
        ),
        None,
    )
    if misfit is None:
        return Runs(len(names), lambda run: _loaded(shaped[names[run]]), names.__getitem__)

    where, fixed = misfit
    batch = fixed.fixed_batch or 1
    first = shaped[where]
    for name, arrays in shaped.items():
        if arrays.keys() != first.keys() or not all(
            array.shape[:1] == arrays[fixed.name].shape[:1]
            and (batch == 1 or array.shape[1:] == first[key].shape[1:])
            and (key not in inputs or inputs[key].takes((batch, *array.shape[1:])))
            for key, array in arrays.items()
        ):
            raise InputError(
                "shape_mismatch",
                f"{sentence(where)} gives {fixed.name!r} the shape "
                f"{shape_text(first[fixed.name].shape)}, but the model takes "
                f"{shape_text(fixed.dims)}, and the shapes in {name} do not allow regrouping. "
                "Save each sample as the model takes it.",
            )
    check_sample_count(sum(arrays[fixed.name].shape[0] for arrays in shaped.values()))
    rows = [(name, row) for name in names for row in range(shaped[name][fixed.name].shape[0])]

    def load(run: int) -> Feed:
        parts = [
            _loaded({key: array.rows(row, 1) for key, array in shaped[name].items()})
            for name, row in rows[run * batch : (run + 1) * batch]
        ]
        return {key: np.concatenate([part[key] for part in parts]) for key in first}

    count = _whole_batches(len(rows), batch, context)
    return Runs(count, load, lambda run: rows[run * batch][0], batch)


def sentence(text: str) -> str:
    """The text with a capital first letter."""
    return text[:1].upper() + text[1:]


def no_samples() -> InputError:
    """The error for data that holds no samples."""
    return InputError("no_samples", "The data holds no samples. A few hundred are enough.")


def check_sample_count(count: int) -> None:
    """Refuse more samples than the limit."""
    limits.enforce(count, limits.SAMPLES, "The data holds {} samples", "A few hundred are enough.")


def _whole_batches(rows: int, batch: int, context: Context) -> int:
    check_sample_count(rows)
    count, left = divmod(rows, batch)
    if rows and not count:
        raise InputError(
            "no_samples",
            f"The model takes batches of {batch}, and the data holds only {rows}. Add samples.",
        )
    if left:
        context.warn(
            "samples_left_over",
            f"The model takes batches of {batch}, so the last {left} of {rows} samples are unused.",
        )
    return count


def _shaped(arrays: Arrays, inputs: Mapping[str, Input], where: str) -> Arrays:
    shaped = {
        name: arrays[name].reshaped(read_sample(arrays[name].shape, expected, where))
        for name, expected in inputs.items()
        if name in arrays
    }
    if LABELS in arrays and LABELS not in inputs:
        sizes = (a.shape[inputs[name].batch_axis] for name, a in shaped.items() if a.shape)
        labels, batch = arrays[LABELS], next(sizes, 1)
        # Where the first axis is not the batch, nothing says how labels line up: keep them whole.
        if not labels.shape or (batch == 1 and labels.shape[0] != 1):
            labels = labels.reshaped((1, *labels.shape))
        shaped[LABELS] = labels
    return shaped


def _stacked_labels(labels: StoredArray, first: AxisFit) -> AxisFit:
    shape, rows = labels.shape, first.shape[0]
    if shape[:2] == (1, rows) and rows != 1:
        shape = shape[1:]
    if shape[:1] != (rows,):
        if rows != 1:
            raise InputError(
                "labels_mismatch",
                f"The data has {rows} samples but `labels` has shape {shape_text(shape)}. "
                "Give one label for each sample, or leave `labels` out.",
            )
        shape = (1, *shape)
    has_own_batch = not first.batched and len(shape) > 1 and shape[1:2] == first.shape[1:2]
    return AxisFit(shape, batched=not has_own_batch)


def _loaded(arrays: Arrays) -> Feed:
    for name, array in arrays.items():
        excess = f"One sample of {quoted(name)} has {{}} bytes"
        limits.enforce(array.bytes, limits.SAMPLE_BYTES, excess, "Use smaller samples.")
    return {name: array.load() for name, array in arrays.items()}
