"""The power of one output and of its error on one sample, as sums that add up across samples."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from quantry.engine.accuracy.channels import OutputChannels
from quantry.engine.accuracy.pairs import BrokenOutput, OutputPair
from quantry.engine.tensors.arrays import FILLER, Array
from quantry.engine.tensors.values import padded, without_specials

SIGNAL, NOISE, CROSS, COUNT, SHIFT = COLUMNS = range(5)
"""The sums of golden², of error² and of golden * error, the number of values, and the part of the
noise that moves a whole row of logits by one amount, which changes no probability."""

_CHUNK = 1 << 16  # values at a time, so that the float64 copies stay in the cache


@dataclass
class PowerSums:
    """The sums of one sample. They are all 0 if it has no values to compare."""

    parts: Array
    """A row of `COLUMNS` for the whole output, and then one for each group of channels."""
    channels: Array | None = None
    """A row of `COLUMNS` for each channel."""
    max_error: float = 0.0
    masked_out: tuple[float, float] | None = None
    """The signal and the noise at the positions that a guessed mask leaves out."""


def power_sums(
    pair: OutputPair, channels: OutputChannels | None, logit_axis: int | None = None
) -> PowerSums:
    """Compares value with value. Raises `BrokenOutput` if only one side is NaN or infinite."""
    expected, got, keep = pair.expected, pair.got, pair.keep
    groups = channels.groups if channels else ()
    count = expected.size
    if pair.resized:
        shape = tuple(map(max, expected.shape, got.shape))
        expected, got, count = padded(expected, shape), padded(got, shape), prod(shape)
    elif keep is not None:
        expected, got = np.where(keep, expected, 0), np.where(keep, got, 0)
        count = int(np.broadcast_to(keep, expected.shape).sum())

    axis = channels.axis if channels and channels.lie_in(expected.shape) else None
    logits = axis is not None and axis == logit_axis
    table, max_error = _by_channel(expected, got, axis, logits)
    if not table[:, :CROSS].sum() < FILLER**2:
        expected, got, reproduced = without_specials(expected, got)
        if not reproduced:
            raise BrokenOutput("finite")
        count *= bool(expected.any() or got.any())
        table, max_error = _by_channel(expected, got, axis, logits)
    table[:, COUNT] = count / len(table)
    sums = PowerSums(np.zeros((1 + len(groups), len(COLUMNS))), max_error=max_error)
    sums.parts[0] = table.sum(0)
    if axis is not None:
        sums.channels = table
        for part, group in enumerate(groups, 1):
            sums.parts[part] = table[group].sum(0)
    return sums


def noise_powers(pair: OutputPair, channels: OutputChannels | None) -> Array:
    """The `NOISE` column of the parts' sums alone, which is usually several times quicker."""
    expected, got = pair.expected, pair.got
    whole = pair.keep is None and not (channels and channels.groups)
    if whole and got.dtype == expected.dtype == np.float32 and not pair.resized:
        with np.errstate(invalid="ignore", over="ignore"):
            error = got.ravel() - expected.ravel()
            noise = np.square(error, out=error).sum()
        if np.isfinite(noise):
            return np.array([noise], np.float64)
    return power_sums(pair, channels).parts[:, NOISE]


def masked_out_powers(pair: OutputPair, keep: Array) -> tuple[float, float]:
    """The signal and the noise where `keep` is false. A NaN on one side is endless noise."""
    try:
        signal, noise = power_sums(replace(pair, keep=~keep), None).parts[0, [SIGNAL, NOISE]]
    except BrokenOutput:
        return 0.0, FILLER**2
    return signal, noise


def _by_channel(expected: Array, got: Array, axis: int | None, logits: bool) -> tuple[Array, float]:
    """A row of sums for each channel, with the counts left at 0, and the largest error."""
    shape = (1, 1, expected.size)
    if axis is not None:
        shape = (prod(expected.shape[:axis]), expected.shape[axis], prod(got.shape[axis + 1 :]))
    sums, largest = np.zeros((len(COLUMNS), shape[1])), 0.0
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
            if logits:
                sums[SHIFT] += np.square(error.mean(1)).sum()
            largest = max(largest, float(error.max()), -float(error.min()))
    return sums.T, largest
