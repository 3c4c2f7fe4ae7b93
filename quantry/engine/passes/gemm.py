"""Gemm in the form that has an integer kernel: alpha = beta = 1, and a bias of shape [N]."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import attribute, constant, operand, source, stored_constant
from quantry.engine.passes.affine import ChannelAxis

_FLOATS = (ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE)


def normalise_gemms(editor: Editor) -> None:
    """Fold each Gemm's alpha and beta into its constants, and make its bias a vector."""
    for node in editor.nodes("Gemm"):
        weight = stored_constant(node.inputs[1])
        if weight is None or source(node, 1).dtype not in _FLOATS:
            continue
        if (alpha := attribute(node, "alpha", 1.0)) != 1:
            weight = np.asarray(constant(node.inputs[1]))
            editor.set_input(node, 1, weight * weight.dtype.type(alpha))
        node.attributes.pop("alpha", None)

        columns = weight.shape[0 if attribute(node, "transB", 0) else 1]
        bias, beta = constant(operand(node, 2)), attribute(node, "beta", 1.0)
        if bias is None and operand(node, 2) is not None:
            continue
        node.attributes.pop("beta", None)
        if bias is not None and (beta != 1 or bias.shape != (columns,)):
            vector = ChannelAxis(2, 1, columns).vector(bias)
            shaped = bias if vector is None else vector
            editor.set_input(node, 2, np.asarray(shaped * beta, bias.dtype))
