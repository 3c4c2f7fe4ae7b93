"""Each layer's golden result, from one run of the float twin, and how far others are from it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.float_lowering.lower import float_twin
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, scalar, values
from quantry.engine.kernel_check.criteria import departure_in_steps, group_of
from quantry.engine.kernel_check.isolated_layers import Islands, Tensors
from quantry.engine.kernel_check.layers import RECURRENT, Layer
from quantry.engine.kernel_check.tolerance import Allowance
from quantry.engine.tensors.arrays import Array, Feed

# Of the size of a result's terms. The first leaves room for a GPU's TF32.
_SHARE, _HALF_SHARE = 2e-3, 2e-2
_OF_THE_PEAK = 0.05  # the least size that any element of a tensor is taken to have
_ROUNDED_STATE = 0.05  # a recurrent kernel may round its initial state to 8 bits


def open_unfused(model: ir.Model, scratch: Path) -> CpuSession:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return CpuSession.of(model, scratch, options)


class Goldens:
    """From ONNX Runtime's float kernels with every fusion off, as the reference is too slow."""

    def __init__(
        self,
        model: ir.Model,
        layers: Sequence[Layer],
        islands: Islands,
        samples: Sequence[Feed],
        scratch: Path,
    ) -> None:
        twin = float_twin(model)
        editor, named = Editor(twin), {str(value.name): value for value in values(twin.graph)}
        self._layers, self._results = layers, islands.results
        self._shares: list[float] = []
        self._allowances: list[ir.Value | None] = []
        for layer, result in zip(layers, islands.results, strict=True):
            made = named.get(str(layer.node.outputs[0].name))
            share = _HALF_SHARE if made and made.dtype == ir.DataType.FLOAT16 else _SHARE
            before = {str(value.name) for value in layer.node.inputs if value}
            self._shares.append(share)
            self._allowances.append(
                Allowance(editor, share, layer.rounds_input).of(named[result], before)
            )
        taps = [named[name] for name in (*islands.needed, *islands.results)]
        taps += filter(None, self._allowances)
        twin.graph.outputs.clear()
        twin.graph.outputs.extend(one for one in dict.fromkeys(taps) if not one.is_graph_input())

        session = open_unfused(twin, scratch)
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
        allowance = self._allowances[index]
        allowed: Array | float = 0
        if allowance:
            allowed = np.nan_to_num(tensors[str(allowance.name)], nan=np.inf)
        if layer.node.op_type in RECURRENT and golden.size:
            actual, golden = (_first_step(layer.node, one) for one in (actual, golden))
            allowed = _ROUNDED_STATE * max(1, np.abs(golden).max())
        is_codes = golden.dtype.kind in "iu" and golden.itemsize <= 2
        step = scalar(layer.last.inputs[1]) if layer.last.op_type == "QuantizeLinear" else None
        excess = _excess(actual, golden, allowed, 0 if is_codes else self._shares[index])
        if excused is not None and excess.shape[1:2] == excused.shape:
            excess[:, excused] = 0
        if not excess.any():
            return None
        if is_codes or step:
            # What a product's sum may lose is allowed for already, so one simple step remains.
            group = "simple" if allowance else group_of([layer.node.op_type])
            return departure_in_steps(excess / (step or 1), group)
        return (
            f"{np.count_nonzero(excess)} of {excess.size} values are off by more than rounding "
            f"explains, by up to {np.abs(excess).max():.3g} in values that reach "
            f"{np.nanmax(np.abs(golden)):.3g}"
        )


def _excess(actual: Array, golden: Array, allowed: Array | float, share: float) -> Array:
    """Each difference, less what is allowed. Where the twin is not finite, anything is."""
    with np.errstate(all="ignore"):
        finite = np.isfinite(golden)
        sizes = np.abs(golden, dtype=np.float32)
        least = _OF_THE_PEAK * sizes.max(initial=0, where=finite)
        errors = np.subtract(actual, golden, dtype=np.float32)
        beyond = np.abs(errors) - (allowed + share * np.maximum(sizes, least))
        excess = np.copysign(np.maximum(beyond, 0), errors)
    return np.where(finite, np.where(np.isnan(excess), np.inf, excess), 0)


def _first_step(node: ir.Node, sequence: Array) -> Array:
    """Later steps start from a state that has drifted, so they have other inputs."""
    steps = sequence.transpose(1, 2, 0, 3) if attribute(node, "layout") else sequence
    return np.asarray(steps[-1 if attribute(node, "direction") == "reverse" else 0, 0])
