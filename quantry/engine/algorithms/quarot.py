"""Rotating a transformer's residual stream, as in QuaRot (Ashkboos et al., 2024).

An RMS norm divides by a token's length, which a rotation keeps. So one orthogonal matrix can be
folded into all the layers that write to the stream and, with the norms' gains, into all that read
it. A few large channels are then spread over all of them, and the weights round better.

Ours rotates only the stream and only in the weights, so nothing is added to a block. A tied table
stays tied, because one small matmul after the last norm applies that norm's gain.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant
from quantry.engine.graph.layers import Weight
from quantry.engine.graph.residual_stream import find_stream
from quantry.engine.tensors.arrays import Array


@dataclass(frozen=True)
class Rotated:
    """A model that computes the same in a rotated stream."""

    model: ir.Model
    turn: str | None
    """The matmul that took the place of a norm's gain, if one had to."""


def rotate_stream(model: ir.Model) -> Rotated | None:
    """A rotated copy of the model, or None if its norms do not allow one."""
    editor = Editor(model.clone())
    stream = find_stream(editor.model)
    if stream is None:
        return None
    random = np.random.default_rng(0).standard_normal((stream.width, stream.width))
    rotation = np.linalg.qr(random)[0].astype(np.float32)
    nodes = {node.name: node for node in editor.model.graph}

    def store(weight: Weight, matrix: Array) -> None:
        editor.set_input(
            nodes[weight.node], weight.index, np.ascontiguousarray(weight.from_matrix(matrix))
        )

    tables: dict[Weight, Array] = {}
    for weight in stream.tables:
        store(weight, tables.setdefault(weight, rotation.T @ weight.matrix()))
    for weight in stream.writers:
        store(weight, weight.matrix() @ rotation)
        if weight.bias is not None:
            node = nodes[weight.bias_node or weight.node]
            index = int(constant(node.inputs[0]) is None) if weight.bias_node else 2
            editor.set_input(node, index, weight.bias @ rotation)

    turn = None
    for norm, readers in stream.norms.items():
        back = rotation.T * np.asarray(constant(norm.inputs[1]))
        editor.set_input(norm, 1, np.ones(stream.width, np.float32))
        if readers and readers[0].table:
            store(readers[0].weights[0], tables[readers[0].table])
            turn = _multiply_after(editor, norm, back @ rotation)
        elif readers:
            for weight in (weight for layer in readers for weight in layer.weights):
                store(weight, back @ weight.matrix())
        else:
            turn = _multiply_after(editor, norm, back)
    return Rotated(editor.model, turn)


def _multiply_after(editor: Editor, norm: ir.Node, matrix: Array) -> str:
    """The norm's node becomes the matmul, so that its output keeps its name."""
    settings = {name: attr.value for name, attr in norm.attributes.items()}
    plain = editor.add(norm, norm.op_type, norm.inputs, **settings)
    plain.type, plain.shape = norm.outputs[0].type, norm.outputs[0].shape
    editor.rewrite(norm, "MatMul", [plain, np.ascontiguousarray(matrix)])
    return str(norm.name)
