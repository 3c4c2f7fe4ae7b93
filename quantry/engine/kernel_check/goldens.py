"""Each layer's expected result, from one run of the float equivalent, and departures from it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.float_lowering.lower import float_equivalent
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, scalar, values
from quantry.engine.kernel_check.criteria import departure_in_steps, group_of
from quantry.engine.kernel_check.isolated_layers import IsolatedLayers, Tensors
from quantry.engine.kernel_check.layers import RECURRENT, FusedLayer
from quantry.engine.kernel_check.tolerance import Tolerance
from quantry.engine.kernel_check.undefined_values import DomainWatch
from quantry.engine.tensors.arrays import Array, Feed

# The rounding error allowed, as a share of the size of a result's terms. TF32 on a GPU and float16
# both round to 2**-11, about 5e-4. The first share is 4 times that, for the operands alone, and the
# second 40 times, because float16 kernels may also round their running sums.
_SHARE, _HALF_SHARE = 2e-3, 2e-2
# Judgements, not tuned: correct kernels pass with these, and a shuffled result fails.
_OF_THE_PEAK = 0.05  # the least size that any element of a tensor is taken to have
_ROUNDED_STATE = 0.05  # a recurrent kernel may round its initial state to 8 bits


def open_unfused(model: ir.Model, scratch: Path) -> CpuSession:
    """Open a model on ONNX Runtime with every optimisation off, so that no integer kernel runs."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False  # which would keep every copy of a dequantized weight
    return CpuSession.of(model, scratch, options)


class ExpectedResults:
    """The tensors of a model's float equivalent on some samples, with each layer's tolerance.

    They come from ONNX Runtime's float kernels, as the reference device is too slow.
    """

    def __init__(
        self,
        model: ir.Model,
        layers: Sequence[FusedLayer],
        isolated: IsolatedLayers,
        samples: Sequence[Feed],
        scratch: Path,
    ) -> None:
        lowered = float_equivalent(model)
        editor, named = Editor(lowered), {str(value.name): value for value in values(lowered.graph)}
        self._layers, self._results = layers, isolated.results
        self._shares: list[float] = []
        self._tolerances: list[ir.Value | None] = []
        for layer, result in zip(layers, isolated.results, strict=True):
            made = named.get(str(layer.node.outputs[0].name))
            share = _HALF_SHARE if made and made.dtype == ir.DataType.FLOAT16 else _SHARE
            before = {str(value.name) for value in layer.node.inputs if value}
            self._shares.append(share)
            self._tolerances.append(
                Tolerance(editor, share, layer.rounds_input).of(named[result], before)
            )
        taps = [named[name] for name in (*isolated.needed, *isolated.results)]
        self.domains = DomainWatch(model, editor, named)
        taps += [*filter(None, self._tolerances), *self.domains.taps]
        lowered.graph.outputs.clear()
        lowered.graph.outputs.extend(one for one in dict.fromkeys(taps) if not one.is_graph_input())

        session = open_unfused(lowered, scratch)
        self.tensors: list[Tensors] = [
            sample | dict(zip(session.output_names, session.run(sample), strict=True))
            for sample in samples
        ]

    def departure(
        self, index: int, tensors: Tensors, actual: Array, excused: Array | None = None
    ) -> str | None:
        """How a layer's result departs, in words. `excused` marks channels to leave out."""
        layer, golden = self._layers[index], tensors[self._results[index]]
        if actual.shape != golden.shape:
            return f"its shape is {list(actual.shape)}, not {list(golden.shape)}"
        tolerance = self._tolerances[index]
        allowed: Array | float = 0
        if tolerance:
            allowed = np.nan_to_num(tensors[str(tolerance.name)], nan=np.inf)
        if layer.node.op_type in RECURRENT and golden.size:
            actual, golden = (_first_step(layer.node, one) for one in (actual, golden))
            allowed = _ROUNDED_STATE * max(1, np.abs(golden).max())
        is_quantized = golden.dtype.kind in "iu" and golden.itemsize <= 2
        step = scalar(layer.last.inputs[1]) if layer.last.op_type == "QuantizeLinear" else None
        excess = _excess(actual, golden, allowed, 0 if is_quantized else self._shares[index])
        if excused is not None and excess.shape[1:2] == excused.shape:
            excess[:, excused] = 0
        if not excess.any():
            return None
        if is_quantized or step:
            # What a matmul's sum may lose is allowed for already, so one simple step remains.
            group = "simple" if tolerance else group_of([layer.node.op_type])
            return departure_in_steps(excess / (step or 1), group)
        return (
            f"{np.count_nonzero(excess)} of {excess.size} values are off by more than rounding "
            f"explains, by up to {np.abs(excess).max():.3g} in values that reach "
            f"{np.nanmax(np.abs(golden)):.3g}"
        )


def _excess(actual: Array, golden: Array, allowed: Array | float, share: float) -> Array:
    """Each difference, less its tolerance.

    Anything passes where the expected value is not finite.
    """
    with np.errstate(all="ignore"):
        finite = np.isfinite(golden)
        sizes = np.abs(golden, dtype=np.float32)
        least = _OF_THE_PEAK * sizes.max(initial=0, where=finite)
        errors = np.subtract(actual, golden, dtype=np.float32)
        beyond = np.abs(errors) - (allowed + share * np.maximum(sizes, least))
        excess = np.copysign(np.maximum(beyond, 0), errors)
    return np.where(finite, np.where(np.isnan(excess), np.inf, excess), 0)


def _first_step(node: ir.Node, sequence: Array) -> Array:
    """The first step of a recurrent layer's output. Later ones start from a drifted state."""
    steps = sequence.transpose(1, 2, 0, 3) if attribute(node, "layout") else sequence
    return np.asarray(steps[-1 if attribute(node, "direction") == "reverse" else 0, 0])
