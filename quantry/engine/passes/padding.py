"""Folding a Pad with zeros into the Convs that read it."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor, set_attributes
from quantry.engine.graph.inspect import attribute, constant, made_by, operand, rank, scalar, source
from quantry.engine.tensors.arrays import Array


def fold_padding(editor: Editor) -> None:
    """Move each Pad with zeros into the `pads` of the Convs that read it."""
    for conv in editor.nodes("Conv"):
        pad, axes = made_by(source(conv), "Pad"), rank(source(conv, 1))
        if pad is None or axes is None or attribute(conv, "auto_pad", "").startswith("SAME"):
            continue
        widths = _zero_widths(pad, axes)
        if widths is None or widths[:, :2].any() or (widths < 0).any():
            continue
        pads = widths[:, 2:].reshape(-1) + attribute(conv, "pads", 0)
        conv.attributes.pop("auto_pad", None)
        set_attributes(conv, pads=pads.tolist())
        editor.set_input(conv, 0, source(pad))


def _zero_widths(pad: ir.Node, axes: int) -> Array | None:
    """Read the widths of a Pad with zeros as two rows, before and after, with a column an axis."""
    given, fill = constant(operand(pad, 1)), operand(pad, 2)
    chosen = constant(operand(pad, 3)) if operand(pad, 3) else np.arange(axes)
    if given is None or chosen is None or attribute(pad, "mode", "constant") != "constant":
        return None
    if fill is not None and scalar(fill) != 0:
        return None
    widths = np.zeros((2, axes), np.int64)
    widths[:, chosen] = given.reshape(2, -1)
    return widths
