"""From the model as uploaded to the float model that is profiled and quantized."""

from collections.abc import Sequence
from functools import partial

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.passes.equivalence import EquivalenceCheck
from quantry.engine.passes.runner import run_passes
from quantry.engine.passes.table import PASSES
from quantry.engine.tensors.arrays import Feed

USUAL_OPSET = 21
"""The first opset in which every form can be written."""


def prepare(
    model: ir.Model, probes: Sequence[Feed], context: Context, opset: int = USUAL_OPSET
) -> ir.Model:
    """Make a copy of the model that computes the same, in the form that quantizes and runs best.

    The probes are inputs for the equivalence check. They decide nothing unless a pass goes wrong,
    in which case that pass is left out with the warning `rewrites_skipped`.
    """
    check = EquivalenceCheck(model, probes, context.scratch)
    warn = partial(context.warn, "rewrites_skipped")
    return run_passes(model, PASSES["prepare"], opset, check.objection, warn)
