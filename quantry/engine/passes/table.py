"""Every pass, by name, in the order in which they run.

onnx_ir's own passes do the work where they can: inlining functions, lifting constants and
dropping unused opsets, all within `normalise`. The rest are ours, for these reasons.

- Its NameFixPass makes names unique within a scope, and rules, profiles and reports need them
  unique across branches.
- Its passes that remove Identity nodes, dead nodes and common subexpressions know no shapes, and
  the last keeps out of subgraphs. In `simplify` each removal enables the next within one walk.
- Its passes that deduplicate initializers would merge equal biases, which need scales of their own.
- The opset converters of onnx and onnxscript do not keep every name, and `raise_opset` must also
  work in subgraphs, around other domains' operators and without serialising the weights.
- ONNX Runtime's transformer optimizer matches known exporters' spellings, and writes com.microsoft
  operators that hide their weights. Our fusions match the arithmetic and write standard operators.
"""

from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.passes.activations import recognise_gelu, recognise_hard_swish, spell_out_gelu
from quantry.engine.passes.blocked_layout import keep_blocked_layout
from quantry.engine.passes.deduplicate import deduplicate
from quantry.engine.passes.float64 import narrow_first_layers, narrow_inner_layers
from quantry.engine.passes.fold_after import fold_after_layers
from quantry.engine.passes.fold_before import fold_before_convolutions
from quantry.engine.passes.gates import merge_residual_gates
from quantry.engine.passes.gemm import normalise_gemms
from quantry.engine.passes.normalise import normalise
from quantry.engine.passes.norms import recognise_layer_norm
from quantry.engine.passes.opset import raise_opset
from quantry.engine.passes.padding import fold_padding
from quantry.engine.passes.quantized_weights import store_quantized_weights
from quantry.engine.passes.runner import Pass, WorkingCopy
from quantry.engine.passes.simplify import simplify
from quantry.engine.passes.transformer.attention import fuse_attention
from quantry.engine.passes.transformer.residuals import keep_residuals_apart
from quantry.engine.passes.transformer.rms_norm import fuse_rms_norm
from quantry.engine.passes.transformer.rotary import fuse_rotary
from quantry.engine.passes.transformer.tidy import tidy_after_fusions
from quantry.engine.passes.unfuse.operators import unfuse
from quantry.engine.passes.widen import widen

_PER_CHANNEL_OPSET = 13
"""The first opset whose QuantizeLinear takes a scale for each channel."""
FUSED_OPSET = 23
"""The first opset with Attention, RMSNormalization and RotaryEmbedding."""


def _describe(copy: WorkingCopy) -> None:
    infer_shapes(copy.model)


def _raise_to_per_channel_opset(copy: WorkingCopy) -> None:
    """This is a pass of its own so that it survives a fault in a later conversion."""
    raise_opset(copy, min(_PER_CHANNEL_OPSET, copy.wanted_opset))


def _raise_to_wanted_opset(copy: WorkingCopy) -> None:
    raise_opset(copy, copy.wanted_opset)


def _raise_opset_for_fusions(copy: WorkingCopy) -> None:
    if any(copy.nodes("ReduceMean", "Softmax")):  # No norm and no attention can do without.
        raise_opset(copy, copy.wanted_opset)


PASSES: dict[str, tuple[Pass, ...]] = {
    "prepare": (
        Pass("normalise", normalise, required=True),
        Pass("widen", widen),
        Pass("raise_opset_to_13", _raise_to_per_channel_opset),
        Pass("raise_opset", _raise_to_wanted_opset),
        Pass("simplify", simplify),
        Pass("store_quantized_weights", store_quantized_weights),
        Pass("unfuse", unfuse, least_opset=18),
        Pass("narrow_inner_layers", narrow_inner_layers),
        Pass("narrow_first_layers", narrow_first_layers),
        Pass("normalise_gemms", normalise_gemms),
        # Whole patterns come first, because the folds would take them apart.
        Pass("recognise_layer_norm", recognise_layer_norm, least_opset=17),
        Pass("recognise_gelu", recognise_gelu),
        Pass("recognise_hard_swish", recognise_hard_swish),
        Pass("fold_padding", fold_padding),
        Pass("refresh_shapes", _describe),
        Pass("fold_after_layers", fold_after_layers),
        Pass("fold_before_convolutions", fold_before_convolutions),
        Pass("merge_residual_gates", merge_residual_gates),
        Pass("spell_out_gelu", spell_out_gelu, completes=True),
        Pass("deduplicate", deduplicate),
        Pass("infer_shapes", _describe, required=True),
    ),
    "fuse": (
        Pass("raise_opset_for_fusions", _raise_opset_for_fusions),
        Pass("fuse_rms_norm", fuse_rms_norm, least_opset=FUSED_OPSET),
        Pass("fuse_rotary", fuse_rotary, least_opset=FUSED_OPSET, lasting_opset=FUSED_OPSET),
        Pass("fuse_attention", fuse_attention, least_opset=FUSED_OPSET, lasting_opset=FUSED_OPSET),
        Pass("tidy_after_fusions", tidy_after_fusions),
        Pass("keep_residuals_apart", keep_residuals_apart),
        Pass("keep_blocked_layout", keep_blocked_layout),
    ),
}
"""The passes of `prepare`, for every target, and of `fuse_for_onnxruntime`."""
