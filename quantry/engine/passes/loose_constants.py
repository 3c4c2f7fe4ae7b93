"""Large constants that no layer holds: position embeddings, a Loop's inputs, unknown operators'.

Each is put behind an Identity. That makes it a layer, which can be stored in fewer bits like any
other, and which a runtime folds away when it loads the model.
"""

import math

import onnx_ir as ir

from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op
from quantry.engine.graph.layer_finding import find_layers, is_float

# These are judgements. A short vector is a norm's gain or a bias, whose every value matters.
_FEWEST_VALUES, _FEWEST_IN_A_VECTOR = 1000, 4096
# Where all of them together are under this share of the weights, they are not worth their error.
_WORTH_STORING = 0.05
# Rounding would change what these mean, or make a divisor or a variance zero.
_NEED_EXACT_VALUES = (
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Cast", "Floor", "Ceil"),
    *("Div", "Mod", "Pow", "BatchNormalization", "GridSample"),
)


def expose_loose_constants(model: ir.Model) -> ir.Model:
    """A copy in which those constants are layers, or the model itself if there are too few."""
    layers = find_layers(model)
    held = {name for layer in layers for name in layer.nodes}
    held |= {weight.bias_node for layer in layers for weight in layer.weights if weight.bias_node}
    loose = _loose(model, held)
    size = sum(_size(value) for value in loose)
    if not loose or size < _WORTH_STORING * (size + sum(layer.size for layer in layers)):
        return model
    editor = Editor(model.clone())
    for value in _loose(editor.model, held):
        assert value.graph is not None
        uses = list(value.uses())
        stored = editor.add(next(iter(value.graph)), "Identity", [value], f"{value.name}_stored")
        stored.type, stored.shape = value.type, value.shape
        for reader, index in uses:
            reader.replace_input_with(index, stored)
    return editor.model


def _loose(model: ir.Model, held: set[str]) -> list[ir.Value]:
    constants = (value for graph in model.graphs() for value in graph.initializers.values())
    return [
        value
        for value in constants
        if is_float(value)
        and _is_large(value)
        and value.uses()
        and not (value.is_graph_input() or value.is_graph_output())
        and not any(node.name in held or _needs_exact_values(node) for node in value.consumers())
    ]


def _needs_exact_values(node: ir.Node) -> bool:
    """An operator that is quantized already holds scales, and not weights."""
    is_quantized = any(word in node.op_type for word in ("Quantize", "QLinear", "NBits"))
    return is_quantized or is_op(node, *_NEED_EXACT_VALUES)


def _is_large(value: ir.Value) -> bool:
    assert value.const_value is not None
    is_vector = max(value.const_value.shape.numpy(), default=1) == _size(value)
    return _size(value) >= (_FEWEST_IN_A_VECTOR if is_vector else _FEWEST_VALUES)


def _size(value: ir.Value) -> int:
    assert value.const_value is not None
    return math.prod(value.const_value.shape.numpy())
