"""Convolutions and pools, a kernel tap at a time, where the evaluator's go an element at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from quantry.engine.tensors.arrays import Array

Settings = dict[str, Any]


class _Window:
    """Where a kernel's taps fall on a padded input."""

    def __init__(self, sizes: Sequence[int], kernel: Sequence[int], settings: Settings) -> None:
        rank, mode = len(sizes), settings.get("auto_pad") or "NOTSET"
        self.sizes, self.kernel = np.array(sizes), tuple(kernel)
        self.strides = np.array(settings.get("strides") or [1] * rank)
        self.dilations = np.array(settings.get("dilations") or [1] * rank)
        self.reach = (np.array(kernel) - 1) * self.dilations + 1
        self.before, self.after = np.reshape(settings.get("pads") or [0] * 2 * rank, (2, rank))
        if mode.startswith("SAME"):
            covered = (-(-self.sizes // self.strides) - 1) * self.strides + self.reach
            self.share(np.maximum(covered - self.sizes, 0), mode)
        room = self.sizes + self.before + self.after - self.reach
        self.counts = room // self.strides + 1
        if settings.get("ceil_mode"):
            starts_inside = self.counts * self.strides < self.sizes + self.before
            self.counts += (room % self.strides > 0) & starts_inside

    def share(self, padding: Array, mode: str) -> None:
        self.before = padding // 2 if mode == "SAME_UPPER" else padding - padding // 2
        self.after = padding - self.before

    def places(self, counts: Array) -> Iterator[tuple[Any, ...]]:
        for tap in np.ndindex(self.kernel):
            starts = np.array(tap) * self.dilations
            yield ..., *map(slice, starts, starts + counts * self.strides, self.strides)

    def taps(self, x: Array, padding: float = 0, beyond: float | None = None) -> Iterator[Array]:
        """`beyond` fills what `ceil_mode` reads past the padding."""
        untouched = [(0, 0)] * (x.ndim - len(self.kernel))
        pads = [*untouched, *zip(self.before, self.after, strict=True)]
        x = np.pad(x, pads, constant_values=padding)
        short = (self.counts - 1) * self.strides + self.reach - x.shape[len(untouched) :]
        if (short > 0).any():
            pads = [*untouched, *((0, max(count, 0)) for count in short)]
            x = np.pad(x, pads, constant_values=padding if beyond is None else beyond)
        return (x[place] for place in self.places(self.counts))


def _convolve(x: Array, w: Array, bias: Array | None, settings: Settings) -> Array:
    """In float64, which holds every sum of 8-bit products exactly."""
    window, groups = _Window(x.shape[2:], w.shape[2:], settings), settings.get("group") or 1
    filters = w.astype(np.float64).reshape(groups, len(w) // groups, w.shape[1], -1)
    filters = np.ascontiguousarray(np.moveaxis(filters, -1, 0))
    positions = math.prod(window.counts)
    sums = np.zeros((len(x), groups, len(w) // groups, positions))
    for weights, tap in zip(filters, window.taps(x.astype(np.float64)), strict=True):
        sums += weights @ tap.reshape(len(x), groups, w.shape[1], positions)
    y = sums.reshape(len(x), len(w), *window.counts)
    return y if bias is None else y + _along(bias, y.ndim - 2)


def _along(values: Array | None, trailing: int) -> Array:
    return np.reshape(0 if values is None else values, (-1,) + (1,) * trailing).astype(np.float64)


class Conv(OpRun):
    def _run(self, x: Array, w: Array, bias: Array | None = None, **settings: Any) -> tuple[Array]:
        return (_convolve(x, w, bias, settings).astype(x.dtype),)


class ConvInteger(OpRun):
    def _run(self, x: Array, w: Array, *zeros: Array | None, **settings: Any) -> tuple[Array]:
        x_zero, w_zero, *_ = *zeros, None, None
        y = _convolve(x - _along(x_zero, 0), w - _along(w_zero, w.ndim - 1), None, settings)
        return (y.astype(np.int32),)


class QLinearConv(OpRun):
    def _run(self, *inputs: Any, **settings: Any) -> tuple[Array]:
        x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *optional = inputs
        bias = optional[0] if optional else None
        y = _convolve(x - _along(x_zero, 0), w - _along(w_zero, w.ndim - 1), bias, settings)
        steps = np.rint(y * _along(w_scale, y.ndim - 2) * x_scale / y_scale) + y_zero
        limits = np.iinfo(y_zero.dtype)
        return (np.clip(steps, limits.min, limits.max).astype(y_zero.dtype),)


class ConvTranspose(OpRun):
    def _run(self, x: Array, w: Array, bias: Array | None = None, **settings: Any) -> tuple[Array]:
        window, groups = _Window(x.shape[2:], w.shape[2:], settings), settings.get("group") or 1
        full = (window.sizes - 1) * window.strides + window.reach
        full += settings.get("output_padding") or 0
        mode = settings.get("auto_pad") or "NOTSET"
        if shape := settings.get("output_shape"):
            sizes = np.array(shape[-len(full) :])
            window.share(np.maximum(full - sizes, 0), mode)
        else:
            if mode.startswith("SAME"):
                window.share(np.maximum(full - window.sizes * window.strides, 0), mode)
            sizes = full - window.before - window.after

        channels, each = w.shape[1] * groups, len(w) // groups
        y = np.zeros((len(x), channels, *np.maximum(full, sizes)))
        rows = x.astype(np.float64).reshape(len(x), groups, each, math.prod(window.sizes))
        filters = w.astype(np.float64).reshape(groups, each, w.shape[1], -1).transpose(3, 0, 2, 1)
        for weights, place in zip(filters, window.places(window.sizes), strict=True):
            y[place] += (weights @ rows).reshape(len(x), channels, *window.sizes)
        kept: tuple[Any, ...] = ..., *map(slice, window.before, window.before + sizes)
        y = y[kept]
        return ((y + _along(bias, y.ndim - 2)).astype(x.dtype),)


class AveragePool(OpRun):
    def _run(self, x: Array, **settings: Any) -> tuple[Array]:
        window = _Window(x.shape[2:], settings["kernel_shape"], settings)
        counted = window.taps(np.ones(x.shape[2:]), settings.get("count_include_pad") or 0, 0)
        return (np.asarray(sum(window.taps(x.astype(np.float64))) / sum(counted), x.dtype),)


class MaxPool(OpRun):
    def _run(self, x: Array, **settings: Any) -> tuple[Array, ...]:
        window = _Window(x.shape[2:], settings["kernel_shape"], settings)
        taps = np.stack(list(window.taps(x.astype(np.float64), -np.inf)))
        y = taps.max(axis=0).astype(x.dtype)
        if len(self.output) == 1:
            return (y,)
        area = math.prod(window.sizes)
        within = np.arange(area).reshape(
            x.shape[2:], order="F" if settings["storage_order"] else "C"
        )
        planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * within.ndim)
        indices = np.stack(list(window.taps(planes * area + within, -1)))
        return y, np.take_along_axis(indices, taps.argmax(axis=0)[None], axis=0)[0]


OPERATORS: list[type[OpRun]] = [Conv, ConvInteger, QLinearConv, ConvTranspose, AveragePool, MaxPool]
