"""One output of the float model and of a candidate, side by side, for each sample of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from quantry.engine.accuracy.classes import is_text, labels_for
from quantry.engine.accuracy.goldens import Golden, RunOutputs
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.data.samples import REPEATED
from quantry.engine.tensors.arrays import Array

Breakage = Literal["finite", "shape"]


class BrokenOutput(Exception):
    """The candidate's values cannot be compared with the float model's, so no budget is met."""

    def __init__(self, breakage: Breakage) -> None:
        super().__init__(breakage)
        self.breakage = breakage


@dataclass(frozen=True)
class OutputPair:
    """What the two models gave for one sample, which is one row of a batch."""

    expected: Array
    got: Array
    keep: Array | None
    """The positions that count, or None if all do."""
    labels: Array | None
    """The data's label for each decision, in the output's shape with a class axis of one."""
    position: int
    """The sample's position in the user's data."""
    input_power: float
    companions: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    """Both models' values of the other outputs that a detector reads."""

    @property
    def resized(self) -> bool:
        return self.got.shape != self.expected.shape


def pair_up(
    spec: OutputSpec, golden: Golden, outputs: RunOutputs | None = None
) -> list[OutputPair]:
    """Cuts a run into the samples that count. With no `outputs`, the golden is on both sides.

    Raises `BrokenOutput` if the types or the keys differ, or an axis whose size the model fixes.
    """
    outputs = golden.outputs if outputs is None else outputs
    _check_comparable(spec, golden.outputs, outputs)
    ours, theirs = golden.outputs.arrays, outputs.arrays
    expected, got = ours[spec.name], theirs[spec.name]
    keep = golden.keep.get(spec.name) if spec.mask else None
    labels = labels_for(golden.labels, expected.shape, spec.class_axis) if spec.labelled else None
    read = spec.detector.companions if spec.detector else []
    counted = [row for row, position in enumerate(golden.rows) if position != REPEATED]
    rows, axis = len(golden.rows), _row_axis(spec, expected.shape, len(golden.rows))

    def cut(values: Array, row: int) -> Array:
        if axis is None or values.ndim <= axis:
            return values
        step = expected.shape[axis] // rows
        # The last row takes what is left, so that nothing of a longer candidate is overlooked.
        span = slice(row * step, None if row == rows - 1 else (row + 1) * step)
        return values[(slice(None),) * axis + (span,)]

    if keep is not None and axis is not None:
        keep = np.broadcast_to(
            keep, (*keep.shape[:axis], expected.shape[axis], *keep.shape[axis + 1 :])
        )
    return [
        OutputPair(
            cut(expected, row),
            cut(got, row),
            None if keep is None else cut(keep, row),
            None if labels is None else cut(labels, row),
            golden.rows[row],
            float(golden.input_power[row]),
            {
                name: (cut(ours[name], row), cut(theirs[name], row))
                for name in read
                if name in theirs
            },
        )
        for row in (counted[:1] if axis is None else counted)
    ]


def _row_axis(spec: OutputSpec, shape: tuple[int, ...], rows: int) -> int | None:
    """The axis along which the batch's rows lie. With None, the whole run is one sample."""
    if rows == 1:
        return None
    if spec.detector:
        return 0 if len(shape) == 3 and shape[0] == rows else None
    axes = [axis for axis in range(len(shape)) if axis != spec.class_axis]
    for axis in axes:
        if shape[axis] == rows and (spec.origin != "selection" or axis in spec.fixed_axes):
            return axis
    # The batch may be flattened together with the positions of each row.
    flattened = shape and 0 in axes and shape[0] and shape[0] % rows == 0
    return 0 if flattened and spec.origin != "selection" else None


def _check_comparable(spec: OutputSpec, golden: RunOutputs, outputs: RunOutputs) -> None:
    name = spec.name
    expected, got = golden.arrays[name], outputs.arrays[name]
    if got.size and expected.size:
        recut = got.size == expected.size and outputs.elements[name] != golden.elements[name]
        if recut or is_text(got) != is_text(expected) or outputs.keys[name] != golden.keys[name]:
            raise BrokenOutput("shape")
    if got.shape != expected.shape and (
        got.ndim != expected.ndim
        or any(got.shape[axis] != expected.shape[axis] for axis in spec.fixed_axes)
    ):
        raise BrokenOutput("shape")
