"""Making the work between the weighted layers fast on ONNX Runtime's CPU provider."""

from collections.abc import Sequence
from functools import partial

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.graph.inspect import count_operators, is_random
from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.passes.runner import run_passes
from quantry.engine.passes.table import FUSED_OPSET, PASSES
from quantry.engine.tensors.arrays import Feed


def fuse_for_onnxruntime(
    model: ir.Model, probes: Sequence[Feed], context: Context, newest_opset: int = FUSED_OPSET
) -> ir.Model:
    """Make a faster copy of a prepared model, or return the model if no copy is shown to equal it.

    Weighted layers, their biases and the names of the tensors that they read and write are kept.
    A pass that goes wrong is left out with the warning `fusion_skipped`.
    """
    if not probes or is_random(model):
        return model
    check, operators = EquivalenceCheck(model, probes, context.scratch), count_operators(model)

    def objection(fused: ir.Model) -> str | None:
        return None if count_operators(fused) == operators else check.objection(fused)

    warn = partial(context.warn, "fusion_skipped")
    passes = [one for one in PASSES["fuse"] if one.lasting_opset <= newest_opset]
    fused = run_passes(model, passes, FUSED_OPSET, objection, warn)
    return fused if count_operators(fused) != operators and check.original_runs else model
