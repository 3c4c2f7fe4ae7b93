"""From the model as uploaded to the float model that is profiled and quantized."""

from collections.abc import Callable, Sequence
from functools import partial

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.passes.activations import recognise_gelu, recognise_hard_swish, spell_out_gelu
from quantry.engine.passes.deduplicate import deduplicate
from quantry.engine.passes.equivalence import REWRITE_FAULTS, Witness
from quantry.engine.passes.fold_after import fold_after_layers
from quantry.engine.passes.fold_before import fold_before_convolutions
from quantry.engine.passes.gates import merge_residual_gates
from quantry.engine.passes.gemm import normalise_gemms
from quantry.engine.passes.normalise import normalised
from quantry.engine.passes.norms import recognise_layer_norm
from quantry.engine.passes.opset import raise_opset
from quantry.engine.passes.padding import fold_padding
from quantry.engine.passes.simplify import simplify
from quantry.engine.passes.widen import widen
from quantry.engine.tensors.arrays import Feed

Step = Callable[[Editor], object]

_LOWEST_OPSET = 13
"""The first with a scale for each channel."""


def _essential(opset: int) -> tuple[Step, ...]:
    return widen, partial(raise_opset, version=opset), simplify, normalise_gemms


def _describe(editor: Editor) -> None:
    infer_shapes(editor.model)


_OPTIONAL: tuple[Step, ...] = (
    # Whole patterns first: the folds would take them apart.
    recognise_layer_norm,
    recognise_gelu,
    recognise_hard_swish,
    fold_padding,
    _describe,
    fold_after_layers,
    fold_before_convolutions,
    merge_residual_gates,
    spell_out_gelu,
    deduplicate,
)


def prepare(model: ir.Model, probes: Sequence[Feed], context: Context, opset: int = 21) -> ir.Model:
    """A copy of the model that computes the same, in the form that quantizes and runs best.

    The probes decide nothing unless a rewrite goes wrong: then fewer are applied, with a warning.
    """
    witness = Witness(model, probes, context.scratch)
    for steps, left_out in (
        (_essential(opset) + _OPTIONAL, "Layers were not fused before quantizing"),
        (_essential(opset), f"The model was not converted to opset {opset}"),
        (_essential(_LOWEST_OPSET), "The model was quantized as it came"),
    ):
        try:
            prepared = _apply(model, steps)
            if (objection := witness.objection(prepared)) is None:
                return prepared
        except REWRITE_FAULTS as error:
            objection = f"a rewrite failed on it ({error!r})"
        context.warn("rewrites_skipped", f"{left_out}, because {objection}.")
    return _apply(model, ())


def _apply(model: ir.Model, steps: Sequence[Step]) -> ir.Model:
    editor = normalised(model)
    for step in steps:
        step(editor)
    infer_shapes(editor.model)
    return editor.model
