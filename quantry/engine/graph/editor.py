"""The few edits that every rewrite is made of."""

from collections.abc import Iterator, Sequence
from typing import Any

import onnx_ir as ir

from quantry.engine.compute.spill import spilled
from quantry.engine.graph.inspect import is_op, subgraphs, values
from quantry.engine.graph.lazy_weights import LAZY_BYTES
from quantry.engine.tensors.arrays import Array

Operands = Sequence[ir.Value | Array | None]
"""A node's inputs. Arrays become initializers."""


def claim(name: str, taken: set[str]) -> str:
    """Add a name to `taken` and return it, with a number at its end if it was in use."""
    free, count = name, 1
    while free in taken:
        count += 1
        free = f"{name}_{count}"
    taken.add(free)
    return free


class Editor:
    """Edits one model, keeping names unique and removing whatever an edit leaves unread.

    New names derive from the tensor being computed, never from a counter, so a rewrite in one
    place does not change the names in another. New constants go to the main graph.
    """

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.collect_names()

    def collect_names(self) -> None:
        """Learn which names are in use. Call it after changing the model by other means."""
        self._value_names = {v.name or "" for graph in self.model.graphs() for v in values(graph)}
        self._node_names = {node.name or "" for node in self.model.graph.all_nodes()}

    @property
    def opset(self) -> int:
        """The model's version of the standard operators."""
        return self.model.opset_imports.get("", 0)

    def nodes(self, *op_types: str) -> Iterator[ir.Node]:
        """Yield the nodes of these types, or all, from every graph. Edits meanwhile are safe."""
        for node in list(self.model.graph.all_nodes()):
            if node.graph is not None and (not op_types or is_op(node, *op_types)):
                yield node

    def fresh(self, name: str) -> str:
        """Reserve a name for a value, numbered if it is in use."""
        return claim(name, self._value_names)

    def constant(self, array: Array, name: str) -> ir.Value:
        """Store an array as a new initializer of the main graph."""
        value = ir.Value(name=self.fresh(name))
        if array.dtype.kind in "OSU":
            texts = [text.encode() if isinstance(text, str) else text for text in array.flat]
            self.store(value, ir.StringTensor(texts, shape=ir.Shape(array.shape), name=value.name))
        else:
            kept = spilled(array) if array.nbytes >= LAZY_BYTES else array
            self.store(value, ir.tensor(kept, name=value.name))
        return value

    def store(self, value: ir.Value, tensor: ir.TensorProtocol) -> None:
        """Make a value without a producer an initializer of the main graph."""
        value.const_value = tensor
        value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        self.model.graph.initializers.add(value)

    def add(
        self, before: ir.Node, op_type: str, inputs: Operands, name: str = "", /, **attributes: Any
    ) -> ir.Value:
        """Insert a node with one output, and return that. A prefix on `op_type` is its domain."""
        assert before.graph is not None
        node = self.node(op_type, inputs, name or f"{before.outputs[0].name}_{op_type}", attributes)
        before.graph.insert_before(before, node)
        return node.outputs[0]

    def add_several(
        self, before: ir.Node, op_type: str, inputs: Operands, count: int, **attributes: Any
    ) -> Sequence[ir.Value]:
        """Insert a node with `count` outputs, and return those."""
        node = self.add(before, op_type, inputs, **attributes).producer()
        assert node is not None
        node.resize_outputs(count)
        for output in node.outputs[1:]:
            output.name = self.fresh(str(node.outputs[0].name))
        return node.outputs

    def node(
        self, op_type: str, inputs: Operands, name: str, attributes: dict[str, Any]
    ) -> ir.Node:
        """Make a node with one output that is in no graph yet."""
        output = ir.Value(name=self.fresh(name))
        node = ir.Node("", "", [], outputs=[output], name=claim(name, self._node_names))
        self.rewrite(node, op_type, inputs, **attributes)
        return node

    def rewrite(self, node: ir.Node, op_type: str, inputs: Operands, **attributes: Any) -> None:
        """Compute the node's outputs another way. It keeps its name and theirs."""
        node.domain, _, node.op_type = op_type.rpartition(".")
        if node.domain:
            self.model.opset_imports.setdefault(node.domain, 1)
        node.attributes.clear()
        set_attributes(node, **attributes)
        former = node.inputs
        node.resize_inputs(len(inputs))
        for index, item in enumerate(inputs):
            node.replace_input_with(index, self._as_value(item, node, index))
        self.release(*former)

    def set_input(self, node: ir.Node, index: int, item: ir.Value | Array | None) -> None:
        """Change one input. Other readers of the old one, a shared weight say, are untouched."""
        node.resize_inputs(max(len(node.inputs), index + 1))
        former = node.inputs[index]
        value = self._as_value(item, node, index)
        node.replace_input_with(index, value)
        was_stored = former is not None and former.is_initializer()
        self.release(former)
        if former and value and value is not item and was_stored and not former.is_initializer():
            value.name = former.name

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """Make the readers of a node's output read an equal value that is computed earlier."""
        node = old.producer()
        assert node is not None
        if not old.is_graph_output():
            old.replace_all_uses_with(new)
            self.release(old)
        elif new.producer() and new.graph is old.graph and not new.is_graph_output():
            self.succeed(old, new)
        elif len(node.outputs) == 1:
            # A graph's output needs a producer of its own in that graph.
            for reader, index in old.uses():
                reader.replace_input_with(index, new)
            self.rewrite(node, "Identity", [new])
        else:
            self.succeed(old, self.add(node, "Identity", [new]))

    def succeed(self, old: ir.Value, new: ir.Value) -> None:
        """Give `new` the name, the description and the readers of `old`."""
        new.name, new.type, new.shape = old.name, old.type, old.shape
        new.doc_string = old.doc_string
        new.metadata_props.update(old.metadata_props)
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self.release(old)

    def release(self, *candidates: ir.Value | None) -> None:
        """Remove those values that nothing reads, and then whatever only they needed."""
        pending = list(candidates)
        while pending:
            value = pending.pop()
            if value is None or _is_read(value) or value.is_graph_input():
                continue
            node = value.producer()
            if value.is_initializer():
                assert value.graph is not None and value.name is not None
                del value.graph.initializers[value.name]
            elif node and node.graph is not None and not any(map(_is_read, node.outputs)):
                for body in subgraphs(node):
                    pending.extend(body.outputs)
                    body.outputs.clear()
                pending += node.inputs
                node.graph.remove(node, safe=True)

    def _as_value(
        self, item: ir.Value | Array | None, node: ir.Node, index: int
    ) -> ir.Value | None:
        if item is None or isinstance(item, ir.Value):
            return item
        return self.constant(item, f"{node.name}_input{index}")


def set_attributes(node: ir.Node, **attributes: Any) -> None:
    """Set attributes of a node from plain Python values."""
    for attr in ir.convenience.convert_attributes(attributes):
        node.attributes[attr.name] = attr


def _is_read(value: ir.Value) -> bool:
    return bool(value.uses()) or value.is_graph_output()
