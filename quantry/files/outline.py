"""A model's size and external data, found in bounded memory and without loading its weights.

This walks the file's bytes, because it decides whether the file is safe to parse. `protos` walks a
model that has been parsed.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

from quantry.catalog import limits
from quantry.errors import InputError
from quantry.files.archives import check_path_length
from quantry.files.inlining import (
    Body,
    check_depth,
    check_nodes,
    graph_passed_to_function,
    inlined_nodes,
    operator_key,
)
from quantry.files.wire import BYTES, VARINT, Wire, WireError
from quantry.files.wording import quoted

# By the field numbers of onnx.proto: every way from a model to a node, a tensor or a value's name.
NESTED: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 11: "value", 12: "value", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
# The text fields of each. The parser lets bytes that are not UTF-8 through, and gives no `str`.
_TEXTS: dict[str, dict[int, str]] = {
    "function": {1: "operator", 4: "input", 5: "output", 10: "domain", 13: "overload"},
    "node": {1: "input", 2: "output", 3: "name", 4: "operator", 7: "domain", 8: "overload"},
    "attribute": {1: "name"},
    "value": {1: "name"},
    "tensor": {8: "name"},
    "entry": {1: "key", 2: "value"},
}
_GRAPH, _OUTPUT, _EXTERNAL_DATA, _DATA_LOCATION = 7, 12, 13, 14
_SPAN = ("offset", "length")
# These run a vendor's compiled program, which the runtime loads from wherever the node says.
_COMPILED = ("EPContext", "Snpe")


@dataclass(frozen=True)
class Outline:
    """What a model needs, as far as can be told without its weights."""

    nodes: int
    """The number of nodes, with those of subgraphs and with each function's nodes at every call."""
    data_files: dict[str, int]
    """Each external location, and the least size that the file there must have."""


def read_outline(stream: IO[bytes], size: int) -> Outline:
    """Count a model's nodes and list its data files. A damaged model raises `WireError`."""
    return _Walk(Wire(stream)).model(size)


class _Walk:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.body = Body()
        """The nodes of the function that is being read, or else those of the main graph."""
        self.functions: dict[int, Body] = {}
        self.data_files: dict[str, int] = {}
        self.nodes_seen = self.graphs_seen = self.outputs_seen = 0
        self.depth = -1

    def model(self, length: int) -> Outline:
        found_graph = False
        for number, _, _ in self.fields("model", length, {}):
            found_graph |= number == _GRAPH
        if not found_graph:
            raise WireError("it has no graph")
        if not self.outputs_seen:
            raise InputError("invalid_model", "The model has no outputs. Export it again.")
        return Outline(inlined_nodes(self.body, self.functions), self.data_files)

    def fields(
        self, message: str, length: int, texts: dict[str, str]
    ) -> Iterator[tuple[int, int, int]]:
        """Gathers a message's texts and walks what is nested in it, then gives each field."""
        nested, named = NESTED.get(message, {}), _TEXTS.get(message, {})
        for number, kind, value in self.wire.fields(length):
            if kind == BYTES and number in named:
                texts[named[number]] = self.wire.text(value)
            elif kind == BYTES and (inner := nested.get(number)):
                _VISITORS.get(inner, _Walk.plain)(self, inner, value)
            yield number, kind, value

    def plain(self, message: str, length: int) -> dict[str, str]:
        texts: dict[str, str] = {}
        for _ in self.fields(message, length, texts):
            pass
        return texts

    def graph(self, message: str, length: int) -> None:
        self.graphs_seen += 1
        self.depth += 1
        check_depth(self.depth)
        for number, _, _ in self.fields(message, length, {}):
            self.outputs_seen += number == _OUTPUT and self.depth == 0
        self.depth -= 1

    def function(self, message: str, length: int) -> None:
        outer, self.body = self.body, Body()
        self.depth += 1
        texts: dict[str, str] = {}
        graphs = self.graphs_seen
        for number, _, _ in self.fields(message, length, texts):
            if self.graphs_seen > graphs and NESTED[message][number] == "attribute":
                raise graph_passed_to_function()
            graphs = self.graphs_seen
        self.depth -= 1
        if (key := _key(texts)) in self.functions:
            name = quoted(texts.get("operator", ""))
            raise InputError("invalid_model", f"The model defines {name} twice. Export it again.")
        self.functions[key], self.body = self.body, outer
        excess, fix = "The model has {} functions", "Export it with its functions inlined."
        limits.enforce(len(self.functions), limits.MODEL_FUNCTIONS, excess, fix)

    def node(self, message: str, length: int) -> None:
        self.nodes_seen += 1
        check_nodes(self.nodes_seen)
        graphs = self.graphs_seen
        texts = self.plain(message, length)
        if texts.get("operator") in _COMPILED and texts.get("domain") == "com.microsoft":
            raise InputError(
                "unsupported_model",
                f"The model is already compiled for one device: it has a node of type "
                f"{texts['operator']}. Send the model that it was compiled from.",
            )
        self.body.add(_key(texts), self.depth, self.graphs_seen > graphs)

    def tensor(self, message: str, length: int) -> None:
        entries, external = {}, False
        for number, kind, value in self.fields(message, length, {}):
            if (number, kind) == (_EXTERNAL_DATA, BYTES):
                entry = self.plain("entry", value)
                if entry.get("key") in ("location", *_SPAN):
                    entries[entry["key"]] = entry.get("value", "")
            elif (number, kind) == (_DATA_LOCATION, VARINT):
                external |= value != 0
        if not external:
            return
        location, span = entries.get("location", ""), [entries.get(key) or "0" for key in _SPAN]
        if not all(map(is_count, span)):
            raise WireError("a tensor's external data is described wrongly")
        check_path_length(location)
        self.data_files[location] = max(self.data_files.get(location, 0), sum(map(int, span)))
        excess = "The model keeps its weights in {} files"
        fix = "Put them in one file with `onnx.save(model, path, save_as_external_data=True)`."
        limits.enforce(len(self.data_files), limits.MODEL_DATA_FILES, excess, fix)


_VISITORS: dict[str, Callable[[_Walk, str, int], object]] = {
    "graph": _Walk.graph,
    "function": _Walk.function,
    "node": _Walk.node,
    "tensor": _Walk.tensor,
}


def is_count(text: str) -> bool:
    """Whether the text is a whole number that fits in 64 bits."""
    return text.isascii() and text.isdigit() and len(text) < 20


def _key(texts: dict[str, str]) -> int:
    return operator_key(*(texts.get(part, "") for part in ("domain", "operator", "overload")))
