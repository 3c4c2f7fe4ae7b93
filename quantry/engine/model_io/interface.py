"""Making a quantized model show the same output shapes as the upload, in a stock session.

A session shows what an output declares, merged with what ONNX Runtime infers for it. Rewrites
change how much it can infer, so equal declarations are not enough.
"""

from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime as ort

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import on_disk
from quantry.engine.graph.editor import Editor
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.partitions.block_session import weights_as_inputs
from quantry.engine.partitions.blocks import is_large
from quantry.errors import RuntimeRefusal

_Shown = list[int | str | None]
"""An output's sizes in a session. It is empty for a scalar and for an unknown rank alike."""


def match_output_shapes(model: ir.Model, upload: LoadedModel, scratch: Path) -> None:
    """Edit the model's outputs wherever a session would show other shapes than for the upload."""
    if all(value.shape is not None and value.shape.is_static() for value in model.graph.outputs):
        return
    try:
        wanted = _shown(upload.model, scratch) if is_large(upload.model) else _shown_by(upload.path)
        found = _shown(model, scratch)
    except RuntimeRefusal:  # A model for another device keeps what it declares.
        return
    editor = Editor(model)
    for value in dict.fromkeys(model.graph.outputs):
        theirs, ours = wanted[str(value.name)], found[str(value.name)]
        if theirs == ours or not isinstance(value.type, ir.TensorType):
            continue
        value.shape = ir.Shape(theirs) if theirs else None
        # The runtime would fold the hiding away if it knew every size.
        if _says_more(ours, theirs) and not all(isinstance(size, int) for size in ours):
            _hide_sizes(editor, value)


def _shown(model: ir.Model, scratch: Path) -> dict[str, _Shown]:
    if is_large(model):  # no size depends on a weight's values
        weights_as_inputs(model := model.clone(), lambda _: True)
    with on_disk(model, scratch) as path:
        return _shown_by(path)


def _shown_by(path: Path) -> dict[str, _Shown]:
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_prepacking", "1")
    outputs = CpuSession(path, options=options).runtime.get_outputs()
    return {output.name: output.shape for output in outputs}


def _says_more(ours: _Shown, theirs: _Shown) -> bool:
    """Whether inference finds something that no declaration can override."""
    return len(ours) > len(theirs) or any(
        (isinstance(mine, int) and mine != other) or (mine is not None and other is None)
        for mine, other in zip(ours, theirs, strict=False)
    )


def _hide_sizes(editor: Editor, output: ir.Value) -> None:
    """Reshape an output to its own shape, by a route that shape inference does not follow."""
    if output.producer() is None:
        return
    graph, name = editor.model.graph, output.name
    graph.append(last := editor.node("Identity", [output], "unshaped", {}))
    sizes = editor.add(last, "Shape", [output])
    if output.shape is None:  # Even the number of sizes must be hidden.
        every = editor.add(last, "Greater", [sizes, np.array(-1, np.int64)])
        editor.rewrite(last, "Reshape", [output, editor.add(last, "Compress", [sizes, every])])
    else:
        editor.rewrite(last, "Reshape", [output, editor.add(last, "Abs", [sizes])])
    shown = last.outputs[0]
    output.name, shown.name = shown.name, name
    shown.type, shown.shape, shown.doc_string = output.type, output.shape, output.doc_string
    shown.metadata_props.update(output.metadata_props)
    output.shape = None
    graph.outputs[:] = [shown if value is output else value for value in graph.outputs]
