"""Solving a layer in a form: its integers, its scales and its corrected bias."""

from dataclasses import replace

import numpy as np

from quantry.catalog.forms import BLOCK_FORMS, FLOAT_FORMS, FORMS, INTEGER_FORMS, STATIC_FORMS, Form
from quantry.catalog.targets import Target
from quantry.engine.algorithms.gptq.fitting import Inputs, fit, mean_output
from quantry.engine.algorithms.gptq.rounding import Lattice
from quantry.engine.algorithms.smoothquant import Conditioning
from quantry.engine.algorithms.weight_params import Headroom, block_lattice, channel_lattice
from quantry.engine.calibration.hessians import InputStatistics
from quantry.engine.graph.layers import Layer, Weight
from quantry.engine.plan.choices import Choice
from quantry.engine.plan.noise import NoiseModel
from quantry.engine.plan.plan import Codes, Solution
from quantry.engine.tensors.arrays import Array

# Half of int32, which leaves the other half to the sum of products.
_LARGEST_BIAS = 2.0**30


class LayerSolver:
    """Remembers its solutions, which a search asks for again and again."""

    def __init__(
        self, layer: Layer, choice: Choice, target: Target, moments: InputStatistics | None
    ) -> None:
        self._layer, self._choice, self._target, self._moments = layer, choice, target, moments
        self.noise = NoiseModel(layer, moments, choice.block_size)
        self._solved: dict[Form, Solution] = {}

    def solve(self, form: Form, input_scale: float | None = None) -> Solution:
        """`input_scale` is that of a calibrated input, at which the bias has to fit int32."""
        if form not in self._solved:
            self._solved[form] = self._solve(form, self._moments)
        solution = self._solved[form]
        if input_scale is None or not self._target.integer_bias:
            return solution
        biases = [
            np.zeros(weight.shape[1])
            if bias is None
            else np.abs(bias).reshape(-1, weight.shape[1]).max(0)
            for weight, bias in zip(self._layer.weights, solution.biases, strict=False)
        ]
        smallest = np.concatenate(biases).astype(np.float64) / (input_scale * _LARGEST_BIAS)
        if (np.concatenate([codes.scales[0] for codes in solution.codes]) >= smallest).all():
            return solution
        return self._solve(form, self._moments, smallest)

    def sketch(self, form: Form) -> Solution:
        """As fast to run as the solution, and much quicker to make."""
        return self._solved.get(form) or self._solve(form, None)

    def _solve(
        self, form: Form, moments: InputStatistics | None, smallest: Array | None = None
    ) -> Solution:
        layer = self._layer
        if form in FLOAT_FORMS:
            return Solution(form)
        if layer.input is None:
            return self._solve_apart(form, smallest)

        conditioning = self.noise.design(form).conditioning
        gains, shift, outliers = conditioning.gains, conditioning.shift, conditioning.outliers
        matrix = np.ascontiguousarray(np.hstack([weight.matrix() for weight in layer.weights]))
        divisors = self._divisors(matrix, conditioning)
        stored = matrix if divisors is None else matrix / divisors[:, None]
        # A MatMul with no bias gets none, unless the shift needs one: it would cost a pass.
        corrects = shift is not None or layer.op != "MatMul"
        corrects |= all(weight.bias is not None for weight in layer.weights)
        inputs = None
        if moments:
            white: Array | float = self.noise.table_cost
            if layer.table and divisors is not None:
                white = white * divisors**2
            inputs = Inputs(layer, moments, gains, shift, corrects, white)
        codes, steps = self._codes(form, stored, inputs, smallest)

        correction = np.zeros(matrix.shape[1], np.float32) if shift is None else shift @ matrix
        if inputs and corrects:
            correction += mean_output(inputs, stored - codes.dequantized())
            steps.append("bias-correction")
        named = {"smoothing": gains, "shift": shift, "outliers": outliers}
        steps += [name for name, step in named.items() if step is not None]

        table = replace(codes, row_scales=divisors) if layer.table else None
        if not self.noise.conditions_input(form):
            codes, conditioning = replace(codes, row_scales=gains), Conditioning()
        ends = np.cumsum([weight.shape[1] for weight in layer.weights])
        parts = [slice(end - w.shape[1], end) for w, end in zip(layer.weights, ends, strict=True)]
        return Solution(
            form,
            tuple(map(codes.columns, parts)),
            tuple(_bias(w, correction[part]) for w, part in zip(layer.weights, parts, strict=True)),
            conditioning,
            None if outliers is None or gains is None else matrix[outliers] / gains[outliers, None],
            table,
            tuple(steps),
        )

    def _solve_apart(self, form: Form, smallest: Array | None) -> Solution:
        """Weights whose inputs cannot be watched, each by itself."""
        layer, every = self._layer, []
        gains = self.noise.design(form).conditioning.gains
        for weight in layer.weights:
            matrix = np.array(weight.matrix(), order="C")
            if gains is not None:
                matrix /= gains[:, None]
            every.append(replace(self._codes(form, matrix, None, smallest)[0], row_scales=gains))
        return Solution(form, tuple(every), tuple(weight.bias for weight in layer.weights))

    def _divisors(self, matrix: Array, conditioning: Conditioning) -> Array | None:
        """What each row is divided by, to undo the gain of its input."""
        gains, outliers = conditioning.gains, conditioning.outliers
        if gains is None or outliers is None:
            return gains
        divisors = gains.copy()
        divisors[outliers] = np.inf
        if self._layer.table:  # the product never uses these rows, but the table does
            sizes = np.abs(matrix).max(1)
            divisors[outliers] = np.maximum(sizes[outliers], 1e-20) / np.median(sizes / gains)
        return divisors

    def _codes(
        self, form: Form, matrix: Array, inputs: Inputs | None, smallest: Array | None
    ) -> tuple[Codes, list[str]]:
        lattice = self._lattice(form, matrix, inputs, smallest)
        values, fed_back = fit(matrix, lattice, inputs)
        steps = ["error-feedback"] if fed_back else []
        if form not in BLOCK_FORMS:
            return Codes(values.astype(np.int8), lattice.steps), steps
        zero_points = (-lattice.lows).astype(np.uint8)
        values += np.repeat(zero_points, lattice.block, axis=0)[: len(values)]
        unsigned, bits = values.astype(np.uint8), FORMS[form].weights.bits
        return Codes(unsigned, lattice.steps, zero_points, bits, lattice.block), steps

    def _lattice(
        self, form: Form, matrix: Array, inputs: Inputs | None, smallest: Array | None
    ) -> Lattice:
        if form in BLOCK_FORMS:
            importance = inputs.importance(self.noise.row_costs) if inputs else None
            block, symmetric = self._choice.block_size, self._target.symmetric_only
            return block_lattice(matrix, FORMS[form].weights.bits, block, importance, symmetric)
        calibrated = form in STATIC_FORMS
        return channel_lattice(
            matrix,
            self._headroom(form),
            per_channel=not calibrated or self._layer.op in self._target.per_channel,
            power_of_two=calibrated and self._choice.symmetry == "power-of-two",
            smallest=smallest,
        )

    def _headroom(self, form: Form) -> Headroom:
        layer = self._layer
        if not self._target.pair_safe or form not in INTEGER_FORMS:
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
