"""Running a model so that chosen tensors can be seen, inside If and Loop bodies too."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from threading import Lock
from typing import Any

import onnx_ir as ir

from quantry.engine.context import Context
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, subgraphs, values
from quantry.engine.tensors.arrays import Array, Feed

_FLOATS = ir.SequenceType(ir.TensorType(ir.DataType.FLOAT))


def visible_values(graph: ir.Graph) -> Iterator[ir.Value]:
    """The float tensors that vary and that a tap can reach."""
    for value in values(graph):
        is_float = isinstance(value.type, ir.TensorType) and value.dtype == ir.DataType.FLOAT
        if value.name and is_float and not value.is_initializer():
            yield value
    for node in graph:
        if is_op(node, "If", "Loop"):
            for body in subgraphs(node):
                yield from visible_values(body)


Seen = dict[str, list[Array]]
"""Each tensor's values: none from a branch not taken, and one for each turn of a loop."""


class Taps:
    """A copy of the model that has the named tensors as its outputs."""

    def __init__(self, model: ir.Model, names: Collection[str], context: Context) -> None:
        editor = Editor(model.clone())
        graph = editor.model.graph
        owners = {id(body): node for node in graph.all_nodes() for body in subgraphs(node)}
        self.inputs = [str(value.name) for value in graph.inputs if value.name in names]
        self.outputs: dict[str, str] = {}
        """The output that shows each of the other tensors."""
        for value in list(visible_values(graph)):
            if value.name in names and value.name not in self.inputs:
                output = value if value.graph is graph else _lift(editor, value, owners)
                self.outputs[str(value.name)] = str(output.name)
                if not (output.is_graph_output() and output.graph is graph):
                    graph.outputs.append(output)
        # What comes after the last tap need not run.
        shown = set(self.outputs.values())
        unread = [value for value in graph.outputs if value.name not in shown]
        for value in unread:
            graph.outputs.remove(value)
        editor.release(*unread)
        self.model, self._context = editor.model, context
        self._opening, self._session = Lock(), list[DeviceSession]()

    def run(self, feed: Feed) -> Seen:
        """Run the whole model."""
        found: dict[str, Any] = dict(feed)
        if names := list(self.outputs.values()):
            with self._opening:
                if not self._session:
                    self._session.append(self._context.open(self.model))
            found |= zip(names, self._session[0].run(feed, names), strict=True)
        return self.among(found, [*self.inputs, *self.outputs])

    def among(self, values: Mapping[str, Any], names: Iterable[str]) -> Seen:
        """Pick these tensors out of the model's inputs and outputs."""
        found = {name: values[self.outputs.get(name, name)] for name in names}
        return {name: one if isinstance(one, list) else [one] for name, one in found.items()}


def _lift(editor: Editor, value: ir.Value, owners: dict[int, ir.Node]) -> ir.Value:
    """Thread a sequence from the main graph down to the value and back, gathering it."""
    path: list[ir.Graph] = []
    graph = value.graph
    while graph is not editor.model.graph:
        assert isinstance(graph, ir.Graph)
        path.insert(0, graph)
        graph = owners[id(graph)].graph

    def sequence() -> ir.Value:
        return ir.Value(name=editor.fresh(f"{value.name}_seen"), type=_FLOATS)

    def last_in(body: ir.Graph, op_type: str, *inputs: ir.Value) -> ir.Value:
        node = editor.node(op_type, inputs, f"{value.name}_seen", {})
        body.append(node)
        node.outputs[0].type = _FLOATS
        return node.outputs[0]

    def through(bodies: list[ir.Graph], before: ir.Value) -> ir.Value:
        body, owner = bodies[0], owners[id(bodies[0])]
        position = len(owner.outputs)
        if is_op(owner, "Loop"):
            position = len(owner.inputs) - 2  # carried values come before the scanned ones
            editor.set_input(owner, len(owner.inputs), before)
            body.inputs.append(before := sequence())
        inner = (
            through(bodies[1:], before)
            if bodies[1:]
            else last_in(body, "SequenceInsert", before, value)
        )
        for each in subgraphs(owner):
            result = inner if each is body else last_in(each, "Identity", before)
            each.outputs.insert(position + is_op(owner, "Loop"), result)
        return _add_output(owner, position, sequence())

    empty = editor.add(owners[id(path[0])], "SequenceEmpty", [], f"{value.name}_unseen")
    empty.type = _FLOATS
    return through(path, empty)


def _add_output(node: ir.Node, position: int, like: ir.Value) -> ir.Value:
    """A node's outputs only grow at the end, so those after `position` each move up by one."""
    node.resize_outputs(len(node.outputs) + 1)
    for index in range(len(node.outputs) - 1, position, -1):
        old, new = node.outputs[index - 1], node.outputs[index]
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        new.name, new.type, new.shape = old.name, old.type, old.shape
    added = node.outputs[position]
    added.name, added.type, added.shape = like.name, like.type, None
    return added
