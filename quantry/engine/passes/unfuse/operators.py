"""The fused operators that have a standard spelling, and the pass that writes it.

Each expansion follows ONNX Runtime's CPU kernel. Operators without one, such as NhwcConv and
GemmFastGelu, stay as they are: there would be nothing to check their expansion against.
"""

from collections.abc import Callable, Mapping

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedOpsetsPass

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.shapes import Shapes
from quantry.engine.passes.simplify import simplify
from quantry.engine.passes.unfuse import attention, blocks, layers, linear_models
from quantry.engine.passes.unfuse.expansion import Expansion, Results

_RUNTIME, _CLASSICAL = "com.microsoft", "ai.onnx.ml"

EXPANSIONS: Mapping[tuple[str, str], Callable[[Expansion], Results]] = {
    (_RUNTIME, "Attention"): attention.attention,
    (_RUNTIME, "MultiHeadAttention"): attention.multi_head_attention,
    (_RUNTIME, "EmbedLayerNormalization"): blocks.embed_layer_norm,
    (_RUNTIME, "SkipLayerNormalization"): blocks.skip_layer_norm,
    (_RUNTIME, "SkipSimplifiedLayerNormalization"): blocks.skip_simplified_layer_norm,
    ("", "SimplifiedLayerNormalization"): blocks.simplified_layer_norm,
    (_RUNTIME, "BiasGelu"): blocks.bias_gelu,
    (_RUNTIME, "FastGelu"): blocks.bias_gelu,
    (_RUNTIME, "FusedConv"): layers.fused_conv,
    (_RUNTIME, "FusedGemm"): layers.fused_gemm,
    (_RUNTIME, "FusedMatMul"): layers.fused_matmul,
    (_RUNTIME, "TransposeMatMul"): layers.fused_matmul,
    (_CLASSICAL, "LinearClassifier"): linear_models.linear_classifier,
    (_CLASSICAL, "LinearRegressor"): linear_models.linear_regressor,
}
"""How each fused operator is expanded, by its domain and type."""


def unfuse(editor: Editor) -> None:
    """Replace each fused operator that has an expansion by standard operators."""
    if not any((node.domain, node.op_type) in EXPANSIONS for node in editor.nodes()):
        return
    shapes = Shapes(editor.model)

    def visit(node: ir.Node) -> None:
        expand = EXPANSIONS.get((node.domain, node.op_type))
        # The expansions write float32 constants.
        if expand and all(value.dtype != ir.DataType.DOUBLE for value in node.outputs):
            new = Expansion(editor, shapes, node)
            _substitute(new, expand(new) or ())
            editor.release(*(value for added in new.added for value in added.outputs))

    shapes.walk(editor.model.graph, visit)
    simplify(editor)
    RemoveUnusedOpsetsPass()(editor.model)


def _substitute(new: Expansion, results: Results) -> None:
    """Put the results in the fused node's place, if they cover every output that is read."""
    node = new.node
    read = [value for value in node.outputs if value.uses() or value.is_graph_output()]
    offered = zip(node.outputs, results or (), strict=False)
    pairs = [(old, result) for old, result in offered if result and old in read]
    if len(pairs) < len(read):
        return
    if new.heir:
        new.heir.name, node.name = node.name, new.heir.name
    for old, result in pairs:
        new.editor.succeed(old, result)
