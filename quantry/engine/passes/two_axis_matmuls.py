"""Writing matmuls on two axes, for a target that has integer kernels only for those."""

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import OPERATORS
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import only_reader, source
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.graph.shapes import infer_shapes


def with_two_axis_matmuls(model: ir.Model) -> ir.Model:
    """A copy in which each weighted MatMul of a fixed shape works on rows, between two Reshapes."""
    editor = Editor(model.clone())
    nodes = {node.name: node for node in editor.nodes()}
    as_rows: dict[ir.Value, ir.Value] = {}
    for layer in find_layers(editor.model):
        given = source(first := nodes[layer.name])
        shape = given.shape
        if layer.op != "MatMul" or not layer.is_matmul or shape is None:
            continue
        if len(shape) == 2 or not shape.is_static():
            continue
        rows = as_rows.get(given) or editor.add(
            first, "Reshape", [given, np.array([-1, layer.channels], np.int64)]
        )
        for weight in layer.weights:
            node, last = nodes[weight.node], nodes[weight.bias_node or weight.node]
            editor.set_input(node, 0, rows)
            # A Reshape would keep an activation out of its range, and two layers from equalising.
            between = last.outputs[0]
            last = only_reader(between, *OPERATORS["MatMul"].absorbs) or last
            sizes, result = np.array([*shape[:-1], weight.shape[1]], np.int64), last.outputs[0]
            back = editor.node("Reshape", [None, sizes], f"{result.name}_rows", {})
            assert last.graph is not None
            last.graph.insert_after(last, back)
            whole = back.outputs[0]
            result.replace_all_uses_with(whole, replace_graph_outputs=True)
            back.replace_input_with(0, result)
            result.name, whole.name = whole.name, result.name
            whole.type, whole.shape = result.type, result.shape
            node.outputs[0].shape = between.shape = result.shape = None
            as_rows[whole] = result
    infer_shapes(editor.model)
    return editor.model
