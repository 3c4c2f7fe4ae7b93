"""Rotating a transformer's residual stream, as in QuaRot (Ashkboos et al., 2024).

An RMS norm divides by a token's length, which a rotation keeps. So one orthogonal matrix can be
folded into all the layers that write to the stream and, with the norms' gains, into all that read
it. A few large channels are then spread over all of them, and the weights round better.

Ours rotates only the stream and only in the weights, so nothing is added to a block. A tied table
stays tied, because one small matmul after the last norm applies that norm's gain. It is then free
to be stored in any basis, and takes one in which no direction is far larger than the others. One
more small matmul turns its rows into the stream's basis.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from quantry.engine.compute.spill import spilled
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import constant, is_constant
from quantry.engine.graph.layers import Weight
from quantry.engine.graph.residual_stream import find_stream
from quantry.engine.tensors.arrays import Array

# A table's directions are scaled by this power of their variance. At -0.5 they would all be equal,
# and the output layer's input would take on all their differences. This shares them out.
_BALANCE = -0.25
_SAMPLED_ROWS, _LEAST_VARIANCE = 16384, 1e-3


@dataclass(frozen=True)
class Rotated:
    """A model that computes the same in a rotated stream."""

    model: ir.Model
    turns: list[str]
    """The small matmuls that were added."""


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

    tied = {layer.table for own in stream.norms.values() for layer in own}
    turns, bases, tables = [], dict[Weight, Array](), dict[Weight, Array]()
    for weight in dict.fromkeys(stream.tables):
        bases[weight] = _balancing(weight) @ rotation if weight in tied else rotation
        store(weight, tables.setdefault(weight, spilled(bases[weight].T @ weight.matrix())))
        if weight in tied:
            into_stream = np.linalg.solve(bases[weight], rotation)
            turns.append(_multiply_after(editor, nodes[weight.node], into_stream))
    for weight in stream.writers:
        store(weight, weight.matrix() @ rotation)
        if weight.bias is not None:
            node = nodes[weight.bias_node or weight.node]
            index = int(not is_constant(node.inputs[0])) if weight.bias_node else 2
            editor.set_input(node, index, weight.bias @ rotation)

    for norm, readers in stream.norms.items():
        back = rotation.T * np.asarray(constant(norm.inputs[1]))
        editor.set_input(norm, 1, np.ones(stream.width, np.float32))
        if readers and readers[0].table:
            store(readers[0].weights[0], tables[readers[0].table])
            into_table = np.linalg.inv(bases[readers[0].table]).T
            turns.append(_multiply_after(editor, norm, back @ into_table))
        elif readers:
            for weight in (weight for layer in readers for weight in layer.weights):
                store(weight, back @ weight.matrix())
        else:
            turns.append(_multiply_after(editor, norm, back))
    return Rotated(editor.model, turns)


def _balancing(table: Weight) -> Array:
    """A symmetric matrix that shrinks the directions in which the table's rows are large."""
    rows = table.matrix(slice(None, None, -(-table.shape[1] // _SAMPLED_ROWS))).astype(np.float64)
    variances, directions = np.linalg.eigh(rows @ rows.T)
    shares = np.maximum(variances / (variances.mean() or 1), _LEAST_VARIANCE)
    return np.asarray((directions * shares**_BALANCE) @ directions.T, np.float32)


def _multiply_after(editor: Editor, node: ir.Node, matrix: Array) -> str:
    """Add a matmul that takes over the node's output, with its name."""
    assert node.graph is not None
    result, matrix = node.outputs[0], np.ascontiguousarray(matrix, np.float32)
    turn = editor.node("MatMul", [None, matrix], f"{node.name}_turn", {})
    node.graph.insert_after(node, turn)
    turned = turn.outputs[0]
    result.replace_all_uses_with(turned, replace_graph_outputs=True)
    turn.replace_input_with(0, result)
    result.name, turned.name = turned.name, result.name
    turned.type, turned.shape = result.type, result.shape
    return str(turn.name)
