"""How large and how deep a model becomes once its functions are inlined, as every runtime does.

Forty functions that each call the next one twice fill a few kilobytes, and inline to 10^12 nodes.
"""

from array import array
from dataclasses import dataclass, field

from quantry.catalog import limits
from quantry.errors import InputError


def operator_key(domain: str, name: str, overload: str) -> int:
    """A hash that identifies an operator, as a large model's names may not fit in memory."""
    return hash(f"{'' if domain == 'ai.onnx' else domain}:{name}:{overload}")


@dataclass
class Body:
    """The nodes of the main graph or of a function, with those of their subgraphs."""

    operators: "array[int]" = field(default_factory=lambda: array("q"))
    depths: "array[int]" = field(default_factory=lambda: array("B"))
    """How many subgraphs lie around each node."""
    has_subgraph: "array[int]" = field(default_factory=lambda: array("B"))

    def add(self, operator: int, depth: int, has_subgraph: bool) -> None:
        self.operators.append(operator)
        self.depths.append(depth)
        self.has_subgraph.append(has_subgraph)


def check_nodes(count: int) -> None:
    """Refuse a model with more nodes than the limit."""
    excess = "With its subgraphs and function calls, the model has {} nodes"
    limits.enforce(count, limits.MODEL_NODES, excess, "Export loops as loops, or split the model.")


def check_depth(depth: int) -> None:
    """Refuse a model that nests more deeply than the limit."""
    excess = "The model nests subgraphs and function calls {} deep"
    limits.enforce(depth, limits.MODEL_NESTING, excess, "Export it with less nesting.")


def graph_passed_to_function() -> InputError:
    """The error for a model that passes a graph to a function.

    Each function could use its graph twice and pass it on, which no count of calls shows.
    """
    return InputError(
        "unsupported_model",
        "The model passes a graph to a function as an attribute. Inline its functions first, "
        "with `import onnx.inliner; onnx.save(onnx.inliner.inline_local_functions(model), path)`.",
    )


def inlined_nodes(main: Body, functions: dict[int, Body]) -> int:
    """The number of nodes after inlining.

    A call counts as a node too, since inlining it is work even if the function is empty.
    """
    measured: dict[int, tuple[int, int]] = {}

    def measure(body: Body, callers: tuple[int, ...]) -> tuple[int, int]:
        check_depth(len(callers))
        nodes, deepest = len(body.operators), max(body.depths, default=0)
        for key, depth, holds in zip(body.operators, body.depths, body.has_subgraph, strict=True):
            if key not in functions:
                continue
            if holds:
                raise graph_passed_to_function()
            if key in callers:
                raise InputError(
                    "invalid_model",
                    "A function of the model calls itself, directly or through others, which ONNX "
                    "does not allow. Export it with a `Loop` instead.",
                )
            if key not in measured:
                measured[key] = measure(functions[key], (*callers, key))
            nodes, deepest = nodes + measured[key][0], max(deepest, depth + 1 + measured[key][1])
        check_nodes(nodes)
        check_depth(deepest)
        return nodes, deepest

    for key, function in functions.items():  # a runtime may expand those that nothing calls
        measured[key] = measured.get(key) or measure(function, (key,))
    return measure(main, ())[0]
