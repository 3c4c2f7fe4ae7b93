"""Questions about a graph. Nothing here edits one."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.compute.halves import widened
from quantry.engine.graph.lazy_weights import Widened, stored_array
from quantry.engine.tensors.arrays import Array

_RANDOM = frozenset(
    {"Bernoulli", "Multinomial"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


def constant(value: ir.Value | None) -> Array | None:
    """Read an initializer or a Constant node's output. Never write to the array: it is a view."""
    array = stored_constant(value)
    is_narrow = value is not None and isinstance(value.const_value, Widened)
    return widened(array) if array is not None and is_narrow else array


def stored_constant(value: ir.Value | None) -> Array | None:
    """Like `constant`, but it reads nothing yet: a float32 weight may come in 16 bits."""
    if value is None:
        return None
    tensor = value.const_value
    if tensor is None and is_op(value.producer(), "Constant"):
        tensor = ir.convenience.get_const_tensor(value)
    return None if tensor is None else stored_array(tensor)


def is_constant(value: ir.Value | None) -> bool:
    """Whether the value is an initializer or a Constant node's output."""
    return value is not None and (
        value.const_value is not None or is_op(value.producer(), "Constant")
    )


def all_nodes(model: ir.Model) -> list[ir.Node]:
    """List the model's nodes, including those in branches, loops and functions."""
    in_functions = (node for function in model.functions.values() for node in function.all_nodes())
    return [*model.graph.all_nodes(), *in_functions]


def count_operators(model: ir.Model) -> Counter[str]:
    """Count the model's nodes by operator type, those in subgraphs included."""
    return Counter(node.op_type for node in model.graph.all_nodes())


def is_random(model: ir.Model) -> bool:
    """Whether two runs on the same inputs may differ."""
    return any(map(draws_randomly, all_nodes(model)))


def draws_randomly(node: ir.Node) -> bool:
    """Whether the node's outputs may differ between two runs on the same inputs."""
    if is_op(node, "Dropout") and (training := operand(node, 2)) is not None:
        return scalar(training) != 0
    return is_op(node, *_RANDOM)


def is_op(node: ir.Node | None, *op_types: str) -> bool:
    """Whether the node is one of these standard operators."""
    return node is not None and node.op_type in op_types and node.domain == ""


def operand(node: ir.Node, index: int) -> ir.Value | None:
    """Get an optional input of a node, or None if it is left blank or left out."""
    return node.inputs[index] if index < len(node.inputs) else None


def source(node: ir.Node, index: int = 0) -> ir.Value:
    """Get an input that the node's operator requires."""
    value = node.inputs[index]
    assert value is not None
    return value


def attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    """Get the value of a node's attribute, or the default if the node does not set it."""
    found = node.attributes.get(name)
    return default if found is None else found.value


def scalar(value: ir.Value | None) -> float | None:
    """Read the number in a constant of one element, or return None for any other value."""
    if value is not None and value.const_value is not None and value.const_value.size != 1:
        return None  # Without reading a weight to find that out.
    array = constant(value)
    return float(array.item()) if array is not None and array.size == 1 else None


def is_close(value: ir.Value | None, expected: float) -> bool:
    """Whether the value is a constant that equals this number to five digits."""
    found = scalar(value)
    return found is not None and abs(found - expected) <= 1e-5 * abs(expected)


def clamp_bounds(clamp: ir.Node) -> tuple[float, float] | None:
    """Get the two bounds of a Relu or a Clip, or None unless they are constant inputs."""
    if clamp.op_type == "Relu":
        return 0, math.inf
    low = scalar(operand(clamp, 1)) if operand(clamp, 1) else -math.inf
    high = scalar(operand(clamp, 2)) if operand(clamp, 2) else math.inf
    return None if low is None or high is None or clamp.attributes else (low, high)


def integers(node: ir.Node, name: str, index: int) -> list[int] | None:
    """Read a list such as `axes`, an attribute in early opsets and an input in later ones."""
    found = attribute(node, name, constant(operand(node, index)))
    return None if found is None else [int(item) for item in np.ravel(found)]


def rank(value: ir.Value) -> int | None:
    """Get the number of a value's axes, or None if it is not known."""
    return None if value.shape is None else len(value.shape)


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """Get the node that produces a value, if it is one of these operators."""
    node = None if value is None else value.producer()
    return node if is_op(node, *op_types) else None


def only_reader(value: ir.Value, *op_types: str) -> ir.Node | None:
    """Get a value's one reader, if that is in the same graph and one of any types given."""
    readers = value.consumers()
    if len(readers) != 1 or value.is_graph_output() or readers[0].graph is not value.graph:
        return None
    return readers[0] if not op_types or is_op(readers[0], *op_types) else None


def either_order(node: ir.Node | None) -> list[tuple[ir.Value, ir.Value]]:
    """List the two operands of a commutative node both ways round, or nothing for no node."""
    if node is None:
        return []
    return [(source(node, 0), source(node, 1)), (source(node, 1), source(node, 0))]


def scaling(node: ir.Node | None) -> tuple[ir.Value, float] | None:
    """Read a multiplication or division by one number as its operand and its factor."""
    if node is None or not is_op(node, "Mul", "Div"):
        return None
    for data, other in either_order(node)[: 2 if node.op_type == "Mul" else 1]:
        if (factor := scalar(other)) and math.isfinite(factor) and keeps_rank(other, data):
            return data, factor if node.op_type == "Mul" else 1 / factor
    return None


def keeps_rank(number: ir.Value, data: ir.Value) -> bool:
    """Whether broadcasting the constant leaves the data's rank as it is."""
    return (rank(number) or 0) <= (rank(data) or 0)


def subgraphs(node: ir.Node) -> Iterator[ir.Graph]:
    """Yield the branches or bodies that a node holds."""
    for attr in node.attributes.values():
        if attr.type == ir.AttributeType.GRAPH:
            yield attr.as_graph()
        elif attr.type == ir.AttributeType.GRAPHS:
            yield from attr.as_graphs()


def values(graph: ir.Graph) -> Iterator[ir.Value]:
    """Yield the values that a graph itself defines, without those of its subgraphs."""
    yield from graph.inputs
    yield from (value for value in graph.initializers.values() if not value.is_graph_input())
    for node in graph:
        yield from node.outputs
