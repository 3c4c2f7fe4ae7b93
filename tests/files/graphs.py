"""Models whose size lies in their subgraphs and functions."""

import onnx
from onnx import helper

from tests.files.files import rows

OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]


def serialized(nodes, functions=()):
    graph = helper.make_graph(nodes, "main", [rows("x")], [rows("y")])
    model = helper.make_model(graph, ir_version=8, opset_imports=OPSETS, functions=functions)
    return model.SerializeToString()


def chain(operators):
    """From `x` to `y`. Names like `F0` are calls of functions."""
    names = ["x", *(f"t{index}" for index in range(len(operators) - 1)), "y"]
    return [
        helper.make_node(name, [a], [b], domain="local" if name.startswith("F") else "")
        for name, a, b in zip(operators, names, names[1:], strict=False)
    ]


def function(name, operators):
    return helper.make_function("local", name, ["x"], ["y"], chain(operators), OPSETS)


def calls(levels, times):
    """Each function calls the next one so many times."""
    functions = [function(f"F{level}", [f"F{level + 1}"] * times) for level in range(levels - 1)]
    return serialized(chain(["F0"]), [*functions, function(f"F{levels - 1}", ["Relu"])])


def branches(levels):
    """`If` nodes inside each other."""
    nodes = chain(["Relu"])
    for _ in range(levels):
        branch = onnx.GraphProto(node=nodes, output=[rows("y")])
        nodes = [helper.make_node("If", ["x"], ["y"], then_branch=branch)]
    return serialized(nodes)
