"""The quantization parameters that each tensor would have by itself."""

import math
from dataclasses import replace

import onnx_ir as ir

from quantry.catalog.operators import MOVING
from quantry.engine.algorithms.activation_params import choose_params, is_symmetric
from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.ranges import choose_range
from quantry.engine.graph.inspect import constant, is_op
from quantry.engine.graph.quant_params import QuantParams
from quantry.engine.plan.choices import Choice
from quantry.engine.plan.constraints import Constraints
from quantry.engine.tensors.arrays import bounded

# A score this far down is a mask: BERT adds -10,000. To a Softmax, one that is _SILENCED under the
# largest is as good, since its exponential is far below float32's precision.
_MASKED = -1000.0
_SILENCED = -48.0


class TensorParams:
    """Gives a tensor's parameters at so many bits, from the profile, the recipe and the target."""

    def __init__(self, model: ir.Model, profile: Profile, constraints: Constraints) -> None:
        inputs = filter(None, (profile.get(str(value.name)) for value in model.graph.inputs))
        self._inputs_quiet_weight = max((one.quiet_weight for one in inputs), default=1.0)
        self._profile, self._target = profile, constraints.target
        self._choices, self._default = constraints.choices, constraints.default
        self._known: dict[tuple[ir.Value, int], QuantParams] = {}

    def __call__(self, value: ir.Value, bits: int) -> QuantParams:
        if (value, bits) not in self._known:
            self._known[value, bits] = self._required(value, bits) or self._calibrated(value, bits)
        return self._known[value, bits]

    def weighted_step(self, value: ir.Value, bits: int) -> float:
        """The tensor's step size, made larger by what its rounding costs the quiet samples."""
        tensor = self._profile.get(str(value.name))
        return self(value, bits).scale * math.sqrt(tensor.quiet_weight if tensor else 1)

    def is_fixed(self, value: ir.Value, bits: int) -> bool:
        """Whether the target or the user has set the tensor's range."""
        tensor = self._profile.get(str(value.name))
        return bool(self._required(value, bits) or (tensor and tensor.histogram is None))

    def _required(self, value: ir.Value, bits: int) -> QuantParams | None:
        node = value.producer()
        fixed = self._target.fixed_outputs.get((node.op_type, bits)) if node else None
        return QuantParams(*fixed, f"uint{bits}") if fixed else None

    def _calibrated(self, value: ir.Value, bits: int) -> QuantParams:
        choice = self._choice(value)
        if (array := constant(value)) is not None:
            low, high = float(bounded(array).min(initial=0)), float(bounded(array).max(initial=0))
            masks = bool((array < _MASKED).any())
        else:
            tensor = self._profile[str(value.name)]
            # A tensor that is quiet while the inputs are not is one that seldom fires, and its
            # rare peaks are what the model is for.
            weight = min(tensor.quiet_weight, self._inputs_quiet_weight)
            tensor = replace(tensor, quiet_weight=weight)
            # Clipping would make ties of the very values that TopK looks for.
            ranked = any(is_op(node, "TopK") for node in value.consumers())
            method = "minmax" if ranked else choice.calibration
            low, high = choose_range(
                tensor, method, bits, is_symmetric(choice.symmetry, tensor.low)
            )
            masks = tensor.unbounded or tensor.low < _MASKED
        if masks and _feeds_softmax(value):
            low = _SILENCED - high
        params = choose_params(low, high, choice.symmetry, bits)
        if self._target.unsigned_only and params.dtype.startswith("int"):
            return QuantParams(params.scale, 2 ** (bits - 1), f"uint{bits}")
        return params

    def _choice(self, value: ir.Value) -> Choice:
        """A rule for a node holds for the tensors that it reads, and then for those it writes."""
        nodes = [*value.consumers(), value.producer()]
        if nodes[-1] and is_op(nodes[-1], "Relu", "Clip"):
            nodes += nodes[-1].predecessors()
        usual = self._default.calibration, self._default.symmetry
        choices = (self._choices[str(node.name)] for node in nodes if node)
        return next((c for c in choices if (c.calibration, c.symmetry) != usual), self._default)


def _feeds_softmax(value: ir.Value, depth: int = 6) -> bool:
    passing = ("Add", "Where", "Mul", "Max", "Cast", *MOVING)
    return depth > 0 and any(
        is_op(node, "Softmax")
        or (is_op(node, *passing) and _feeds_softmax(node.outputs[0], depth - 1))
        for node in value.consumers()
    )
