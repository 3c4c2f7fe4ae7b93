"""Making the work between the weighted layers fast on ONNX Runtime's CPU provider."""

from collections import Counter
from collections.abc import Sequence

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, is_random, source
from quantry.engine.graph.shapes import infer_shapes
from quantry.engine.passes.blocked_layout import keep_blocked_layout
from quantry.engine.passes.equivalence import REWRITE_FAULTS, Witness
from quantry.engine.passes.opset import raise_opset
from quantry.engine.passes.simplify import simplify
from quantry.engine.passes.transformer.attention import fuse_attention
from quantry.engine.passes.transformer.residuals import keep_residuals_apart
from quantry.engine.passes.transformer.rms_norm import fuse_rms_norm
from quantry.engine.passes.transformer.rotary import fuse_rotary
from quantry.engine.tensors.arrays import Feed

_OPSET = 23
"""The first with these operators, whose kernels are faster than those of com.microsoft."""
_FUSIONS = (fuse_rms_norm, fuse_rotary, fuse_attention)
_WEIGHTED = ("Conv", "ConvTranspose", "Gather", "Gemm", "MatMul")


def fuse_for_onnxruntime(model: ir.Model, probes: Sequence[Feed], context: Context) -> ir.Model:
    """A faster copy of a prepared model, or the model itself if none can be shown to equal it.

    Weighted layers, their biases and the names of the tensors that they read and write are kept.
    """
    if not probes or is_random(model):
        return model
    try:
        editor = _with_fused_operators(model) or Editor(model.clone())
        keep_residuals_apart(editor)
        keep_blocked_layout(editor)
    except REWRITE_FAULTS as error:
        objection: str | None = f"a rewrite failed on it ({error!r})"
    else:
        if _census(editor.model) == _census(model):
            return model
        witness = Witness(model, probes, context.scratch)
        if not witness.saw_it_run:
            return model
        if (objection := witness.objection(editor.model)) is None:
            return editor.model
    context.warn("fusion_skipped", f"Attention and norms were not fused, because {objection}.")
    return model


def _with_fused_operators(model: ir.Model) -> Editor | None:
    """None when nothing matches, for then the opset need not rise."""
    if not {"ReduceMean", "Softmax"} & _census(model).keys():
        return None
    editor = Editor(model.clone())
    raise_opset(editor, _OPSET)
    if editor.opset < _OPSET:
        return None
    before = _census(editor.model)
    for fuse in _FUSIONS:
        fuse(editor)
    if _census(editor.model) == before:
        return None
    simplify(editor)
    _restore_input_names(editor, model)
    infer_shapes(editor.model)
    return editor


def _restore_input_names(editor: Editor, original: ir.Model) -> None:
    """A layer whose Reshape has gone now reads a tensor of another name."""
    layers = [node for node in original.graph.all_nodes() if _is_weighted(node)]
    known = {value.name for node in original.graph.all_nodes() for value in node.outputs}
    wanted = {node.name: source(node).name for node in layers if source(node).producer()}
    restored: dict[str | None, ir.Value] = {}
    for node in editor.nodes(*_WEIGHTED):
        value, name = source(node), wanted.get(node.name)
        if name is None or value.name == name or value.const_value is not None:
            continue
        if name not in restored:
            is_new = value.producer() is not None and value.name not in known
            restored[name] = value if is_new else editor.add(node, "Identity", [value])
            restored[name].name = name
        editor.set_input(node, 0, restored[name])


def _is_weighted(node: ir.Node) -> bool:
    return is_op(node, *_WEIGHTED) and any(v and v.const_value is not None for v in node.inputs)


def _census(model: ir.Model) -> Counter[str]:
    return Counter(node.op_type for node in model.graph.all_nodes())
