"""Solving a layer's integer weights: smoothing, GPTQ, and the correction of the bias."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from quantry.catalog.forms import FormRow
from quantry.engine.algorithms.gptq.fitting import LayerInputs, fit, mean_output
from quantry.engine.algorithms.gptq.rounding import WeightParams
from quantry.engine.algorithms.hadamard import mixed, mixed_statistics
from quantry.engine.algorithms.smoothquant import Smoothing
from quantry.engine.algorithms.weight_params import Headroom, channel_params
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.forms.overheads import WRAPPING_BYTES
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.forms.solution import QuantizedWeight, Solution, TiedTable
from quantry.engine.graph.layers import Layer, Weight, slabs
from quantry.engine.tensors.arrays import Array

Rounder = Callable[[Array, LayerInputs | None], tuple[QuantizedWeight, bool]]
"""Quantizes a matrix, and says whether GPTQ was kept for it."""

_Solved = TypeVar("_Solved")


def solve_weights(
    row: FormRow,
    problem: LayerProblem,
    smoothing: Smoothing,
    rounder: Rounder,
    at_run_time: bool,
    in_slabs: bool = True,
) -> Solution:
    """Quantize the layer's weights, side by side as one matrix.

    With `at_run_time` the smoothing acts on the layer's input. Otherwise it becomes a scale for
    each row of the weights, which the runtime applies when it loads them. `in_slabs` says that
    the rounder treats every column alike and by itself.
    """
    layer, parameters = problem.layer, {"weight_bits": row.weights.bits}
    if layer.input is None:
        weights = tuple(
            _solve_alone(one, smoothing.factors, rounder, in_slabs) for one in layer.weights
        )
        biases = tuple(one.bias for one in layer.weights)
        return Solution(row.name, weights, biases, parameters=parameters)

    factors, shift, outliers = smoothing.factors, smoothing.shift, smoothing.outliers
    divisors = _divisors(layer, smoothing)
    # A MatMul with no bias gets none, unless the shift needs one: it would cost a pass.
    corrects = shift is not None or layer.op != "MatMul" or problem.has_bias
    inputs = None
    if problem.statistics and not problem.layer.is_non_negative:
        table_costs: Array | float = problem.table_cost
        if layer.table and divisors is not None:
            table_costs = table_costs * divisors**2
        seen = problem.statistics, factors
        if smoothing.mixed:
            seen = mixed_statistics(problem.statistics, smoothing), None
        inputs = LayerInputs(layer, *seen, shift, corrects, table_costs, problem.algebra)

    def solve_slab(columns: slice) -> tuple[QuantizedWeight, bool, Array, Array]:
        matrix = layer.matrix(columns)
        stored = matrix if divisors is None else matrix / divisors[:, None]
        if smoothing.mixed:
            stored = np.ascontiguousarray(mixed(stored.T, smoothing.mixed).T)
        quantized, by_gptq = rounder(stored, inputs)
        correction = np.zeros(matrix.shape[1], np.float32) if shift is None else shift @ matrix
        if inputs and corrects:
            correction += mean_output(inputs, stored - quantized.dequantized())
        return quantized, by_gptq, correction, matrix[[] if outliers is None else outliers]

    cuts = slabs(layer.channels, layer.columns) if in_slabs and layer.is_matmul else [slice(None)]
    pieces, by_gptq, corrections, outlying = zip(*_each(solve_slab, cuts), strict=True)
    quantized, correction = QuantizedWeight.side_by_side(pieces), np.concatenate(corrections)
    del pieces
    steps = ["error-feedback"] * any(by_gptq) + ["bias-correction"] * bool(inputs and corrects)
    named = {"smoothing": factors, "shift": shift, "outliers": outliers}
    steps += [name for name, step in named.items() if step is not None]
    steps += ["hadamard"] * bool(smoothing.mixed)

    table = outlier_weights = None
    form = row.name if quantized.block or row.weights.bits > 8 else "int8-rows"
    if layer.table and form in problem.target.forms:
        table = TiedTable(form, replace(quantized, row_scales=divisors))
    if outliers is not None and factors is not None:
        outlier_weights = np.hstack(outlying) / factors[outliers, None]
        parameters["outliers"] = len(outliers)
    if not at_run_time:
        quantized, smoothing = replace(quantized, row_scales=factors), Smoothing()
    ends = np.cumsum([weight.shape[1] for weight in layer.weights])
    parts = [slice(end - w.shape[1], end) for w, end in zip(layer.weights, ends, strict=True)]
    return Solution(
        row.name,
        tuple(map(quantized.columns, parts)),
        tuple(_bias(w, correction[part]) for w, part in zip(layer.weights, parts, strict=True)),
        smoothing,
        outlier_weights,
        table,
        steps=tuple(steps),
        parameters=parameters,
    )


def channel_rounder(
    row: FormRow,
    problem: LayerProblem,
    per_channel: bool = True,
    power_of_two: bool = False,
    least_scales: Array | None = None,
) -> Rounder:
    """Round to signed integers, with a scale for each output channel or one for them all."""

    def rounder(matrix: Array, inputs: LayerInputs | None) -> tuple[QuantizedWeight, bool]:
        params: WeightParams = channel_params(
            matrix,
            _headroom(row, problem),
            bits=row.weights.bits,
            per_channel=per_channel,
            power_of_two=power_of_two,
            smallest=least_scales,
        )
        values, by_gptq = fit(matrix, params, inputs)
        return QuantizedWeight(values.astype(_stored_type(row)), params.scales), by_gptq

    return rounder


def channel_bytes(row: FormRow, problem: LayerProblem) -> float:
    """The bytes of the integers, with a float32 scale and outlier weights for each channel."""
    shapes, each = (weight.shape for weight in problem.layer.weights), _stored_type(row).itemsize
    return WRAPPING_BYTES + sum(
        columns * (each * rows + 4 + 4 * row.outliers) for rows, columns in shapes
    )


def _stored_type(row: FormRow) -> np.dtype[np.generic]:
    return np.dtype(np.int8 if row.weights.bits <= 8 else np.int16)


def _each(solve: Callable[[slice], _Solved], cuts: Sequence[slice]) -> Iterator[_Solved]:
    return ordered_map(solve, cuts, None if len(cuts) > 1 else 1)


def _solve_alone(
    weight: Weight, factors: Array | None, rounder: Rounder, in_slabs: bool
) -> QuantizedWeight:
    """For a weight whose inputs cannot be observed, such as a table or an LSTM's."""

    def solve_slab(columns: slice) -> QuantizedWeight:
        matrix = np.array(weight.matrix(columns), order="C")
        if factors is not None:
            matrix /= factors[:, None]
        return rounder(matrix, None)[0]

    cuts = slabs(*weight.shape) if in_slabs and weight.stored.ndim == 2 else [slice(None)]
    return replace(QuantizedWeight.side_by_side([*_each(solve_slab, cuts)]), row_scales=factors)


def _divisors(layer: Layer, smoothing: Smoothing) -> Array | None:
    """What each row is divided by, to undo the factor on its input."""
    factors, outliers = smoothing.factors, smoothing.outliers
    if factors is None or outliers is None:
        return factors
    divisors = factors.copy()
    divisors[outliers] = np.inf
    if layer.table:  # the matmul never uses these rows, but the table does
        parts = map(layer.matrix, slabs(layer.channels, layer.columns))
        sizes = np.max([np.abs(part).max(1) for part in parts], 0)
        divisors[outliers] = np.maximum(sizes[outliers], 1e-20) / np.median(sizes / factors)
    return divisors


def _headroom(row: FormRow, problem: LayerProblem) -> Headroom:
    layer = problem.layer
    if not (problem.target.pair_safe and row.integer_arithmetic):
        return "none"
    if not layer.window:
        return "half" if layer.op == "ConvTranspose" else "pairs"
    inputs, outputs = layer.channels // layer.groups, layer.weights[0].shape[1] // layer.groups
    if inputs == outputs == 1:  # depthwise kernels widen before they add
        return "none"
    return "half" if inputs % 2 else "pairs"


def _bias(weight: Weight, correction: Array) -> Array | None:
    if weight.bias is None:
        return correction if correction.any() else None
    return np.asarray(weight.bias + correction, np.float32)
