"""One output of one sample against its golden, as sums that add up across samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Literal

import numpy as np

from quantry.engine.accuracy.channels import Channels
from quantry.engine.accuracy.classes import Decisions, compare_classes
from quantry.engine.accuracy.goldens import Golden
from quantry.engine.accuracy.output_spec import Reading
from quantry.engine.tensors.arrays import FILLER, Array
from quantry.engine.tensors.values import padded, without_specials

Fault = Literal["finite", "shape"]
SIGNAL, NOISE, CROSS = range(3)
"""The sums of golden², error² and golden * error."""

_CHUNK = 1 << 16  # values at a time, so that the float64 copies stay in the cache


@dataclass
class Tally:
    powers: Array
    """[part, 3]: for the whole output, then for each channel group."""
    channel_powers: Array | None = None
    max_error: float = 0.0
    decisions: Decisions = field(default_factory=Decisions)
    fault: Fault | None = None
    resized: bool = False
    counted: bool = False
    """It had float values to compare."""


def tally_values(reading: Reading, channels: Channels | None, golden: Golden, got: Array) -> Tally:
    """Value against value."""
    expected, keep = golden.outputs[reading.name], golden.keep.get(reading.name)
    groups = channels.groups if channels else ()
    tally = Tally(np.zeros((1 + len(groups), 3)), resized=got.shape != expected.shape)
    if not _comparable(reading, expected, got):
        tally.fault = "shape"
        return tally
    if not reading.numeric:
        tally.decisions = _compare_exactly(expected, got, None if tally.resized else keep)
        return tally
    if tally.resized:
        shape = tuple(map(max, expected.shape, got.shape))
        expected, got = padded(expected, shape), padded(got, shape)
    elif keep is not None:
        expected, got = np.where(keep, expected, 0), np.where(keep, got, 0)

    axis = channels.axis if channels and expected.shape[channels.axis] == channels.count else None
    tally.counted = expected.size > 0 and (keep is None or bool(keep.any()))
    powers, tally.max_error = _powers(expected, got, axis)
    if not powers[:, :CROSS].sum() < FILLER**2:
        expected, got, reproduced = without_specials(expected, got)
        tally.fault = None if reproduced else "finite"
        tally.counted = bool(expected.any() or got.any())
        powers, tally.max_error = _powers(expected, got, axis)
    tally.powers[0] = powers.sum(0)
    if axis is not None:
        tally.channel_powers = powers
        for part, group in enumerate(groups, 1):
            tally.powers[part] = powers[group].sum(0)
    return tally


def tally_noise(reading: Reading, channels: Channels | None, golden: Golden, got: Array) -> Tally:
    """Only the noise is sure to be filled in, which in the plain case is several times quicker."""
    expected = golden.outputs[reading.name]
    whole = reading.name not in golden.keep and not (channels and channels.groups)
    if whole and got.dtype == expected.dtype == np.float32 and got.shape == expected.shape:
        with np.errstate(invalid="ignore", over="ignore"):
            error = got.ravel() - expected.ravel()
            noise = np.square(error, out=error).sum()
        if np.isfinite(noise):
            return Tally(np.array([[0.0, noise, 0.0]]))
    return tally_values(reading, channels, golden, got)


def tally_output(
    reading: Reading, channels: Channels | None, golden: Golden, outputs: Mapping[str, Array]
) -> Tally:
    """The error, and the decisions that it changed."""
    expected, got = golden.outputs[reading.name], outputs[reading.name]
    tally = tally_values(reading, channels, golden, got)
    if tally.fault == "shape":
        return tally
    if reading.detector:
        try:
            tally.decisions = reading.detector.compare(golden.outputs, outputs)
        except ValueError:  # its boxes and scores no longer belong together
            tally.fault = "shape"
    elif reading.class_axis is not None and reading.class_axis < expected.ndim:
        if tally.resized:
            got = padded(got[tuple(map(slice, expected.shape))], expected.shape)
        tally.decisions = compare_classes(
            expected,
            got,
            reading.class_axis,
            reading.probabilities,
            golden.keep.get(reading.name),
            golden.labels,
        )
    return tally


def _comparable(reading: Reading, expected: Array, got: Array) -> bool:
    """Only an axis that the model leaves free may differ, as the count of detections does."""
    if (got.dtype.kind in "OU") != (expected.dtype.kind in "OU") and got.size and expected.size:
        return False
    return got.shape == expected.shape or (
        got.ndim == expected.ndim
        and all(got.shape[axis] == expected.shape[axis] for axis in reading.fixed_axes)
    )


def _compare_exactly(expected: Array, got: Array, keep: Array | None) -> Decisions:
    shared = tuple(map(slice, map(min, expected.shape, got.shape)))
    equal = np.asarray(expected[shared] == got[shared])
    if keep is None:
        count = max(expected.size, got.size)
        return Decisions(count, count - int(equal.sum()))
    counted = np.broadcast_to(keep, equal.shape)
    return Decisions(int(counted.sum()), int((counted & ~equal).sum()))


def _powers(expected: Array, got: Array, axis: int | None) -> tuple[Array, float]:
    """[channel, 3] sums, and the largest error."""
    shape = (1, 1, expected.size)
    if axis is not None:
        shape = (prod(expected.shape[:axis]), expected.shape[axis], prod(got.shape[axis + 1 :]))
    sums, largest = np.zeros((3, shape[1])), 0.0
    if expected.size == 0:
        return sums.T, largest
    expected, got = expected.reshape(shape), got.reshape(shape)
    step = max(1, _CHUNK // (shape[1] * shape[2]))
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, shape[0], step):
            signal = expected[start : start + step].astype(np.float64)
            error = got[start : start + step] - signal
            sums[SIGNAL] += np.einsum("ocp,ocp->c", signal, signal)
            sums[NOISE] += np.einsum("ocp,ocp->c", error, error)
            sums[CROSS] += np.einsum("ocp,ocp->c", signal, error)
            largest = max(largest, float(error.max()), -float(error.min()))
    return sums.T, largest
