"""Shape inference, one node at a time, that can be trusted for rewriting.

Only the sizes that a runtime enforces are believed: the numbers in the shapes of the model's
inputs. Two axes get one symbol only when they are sure to be equal, whatever the model calls them.
"""

import itertools
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import onnx_ir as ir

from quantry.engine.graph import contents
from quantry.engine.graph.dimensions import Dim, Dims, product, quotient
from quantry.engine.graph.inspect import attribute, is_op, operand, source, subgraphs
from quantry.engine.graph.signatures import (
    Inferred,
    bind_unknown_inputs,
    infer_outputs,
    settings,
    small_constant,
)

_Partial = Sequence[Dim | None]
_BROADCASTING = ("Add", "And", "Div", "Max", "Min", "Mul", "Or", "Sub", "Sum", "Where")


def infer_shapes(model: ir.Model) -> "Shapes":
    """Describe every value afresh. The model's inputs and outputs keep what they declare."""
    shapes = Shapes(model)
    shapes.walk(model.graph)
    return shapes


class Shapes:
    """The sizes of a model's values, as numbers and symbols, and the contents of its shapes."""

    def __init__(self, model: ir.Model) -> None:
        self._model = model
        self._dims: dict[ir.Value, Dims | None] = {}
        self._contents: dict[ir.Value, Dims | None] = {}
        self._broadcasts: dict[frozenset[Dim], Dim] = {}
        self._origins: dict[Dim, frozenset[Dim]] = {}
        self._capped: dict[Dim, Dim] = {}
        self._inferred: dict[Hashable, Inferred] = {}
        declared = [dim for value in model.graph.inputs for dim in _listed(value.shape) or ()]
        ends = {dim for value in model.graph.outputs for dim in _listed(value.shape) or ()}
        numbered = (f"size_{count}" for count in itertools.count())
        self._symbols = (name for name in numbered if name not in declared and name not in ends)
        # torch.export checks that axes of one name are equal, and reads a size from any of them.
        checked = any(key.startswith("pkg.torch.export") for key in model.graph.metadata_props)
        usable = {
            d for d in declared if str(d).isidentifier() and (checked or declared.count(d) == 1)
        }
        for value in model.graph.inputs:
            dims = _listed(value.shape)
            self._dims[value] = self._complete(
                dims and [dim if isinstance(dim, int) or dim in usable else None for dim in dims]
            )

    def dims(self, value: ir.Value | None) -> Dims | None:
        """Get the sizes of a value's axes, or None if even their number is unknown."""
        if value is None:
            return None
        if value.const_value is not None:
            return tuple(value.const_value.shape.numpy())
        return self._dims.get(value)

    def contents(self, value: ir.Value | None) -> Dims | None:
        """Get the elements of a short integer vector, as far as they follow from shapes."""
        if value is None:
            return None
        if (tensor := value.const_value) is None:
            return self._contents.get(value)
        short = len(tensor.shape) <= 1 and tensor.size <= contents.LONGEST
        if short and (tensor.dtype in contents.INTEGERS or tensor.dtype == ir.DataType.BOOL):
            return tuple(int(item) for item in np.ravel(tensor.numpy()))
        return None

    def walk(self, graph: ir.Graph, visit: Callable[[ir.Node], None] | None = None) -> None:
        """Infer each node in turn. `visit` may then rewrite it, before its readers are inferred."""
        for node in graph:
            if bodies := list(subgraphs(node)):
                for body in bodies:
                    self._enter(node, body)
                    self.walk(body, visit)
                self._leave(node, bodies)
            else:
                self.infer(node)
            if visit is not None:
                visit(node)

    def infer(self, node: ir.Node) -> None:
        """Describe the outputs of one node without subgraphs, whose inputs are described."""
        bind_unknown_inputs(node, self._model.opset_imports.get(node.domain, 1))
        shapes = [self.dims(value) for value in node.inputs]
        # The layers of a network repeat, so most nodes have been seen before.
        described = [value and (repr(value.type), small_constant(value)) for value in node.inputs]
        key = settings(node), tuple(shapes), tuple(described)
        if key not in self._inferred:
            version = self._model.opset_imports.get(node.domain, 1)
            self._inferred[key] = infer_outputs(node, version, shapes)
        computed = self._computed_shape(node) if node.domain == "" else None
        for value, (kind, shape) in zip(node.outputs, self._inferred[key], strict=True):
            self._describe(value, kind, _listed(shape) if computed is None else computed)
        dims = self.dims(node.outputs[0]) if node.outputs else None
        if node.domain == "" and dims is not None and len(dims) <= 1:
            if node.op_type == "Shape" and shapes[0] is not None:
                found: Dims | None = shapes[0][attribute(node, "start") : attribute(node, "end")]
            else:
                found = contents.follow(node, [self.contents(value) for value in node.inputs])
            self._contents[node.outputs[0]] = found

    def _computed_shape(self, node: ir.Node) -> _Partial | None:
        """Work out an output's shape where more is known than the operator's schema can use."""
        operands = [dims for dims in map(self.dims, node.inputs) if dims is not None]
        all_known = len(operands) == len(node.inputs)
        match node.op_type:
            case op_type if op_type in _BROADCASTING and all_known:
                return self._broadcast(*operands)
            case "MatMul" if all_known and min(map(len, operands)) > 2:
                a, b = operands
                return *self._broadcast(a[:-2], b[:-2]), a[-2], b[-1]
            case "Concat" if all_known and len(set(map(len, operands))) == 1 and operands[0]:
                return _concatenated(operands, attribute(node, "axis"))
            case "Slice" if (dims := self.dims(source(node))) is not None:
                return self._sliced(node, dims)
            case "ConstantOfShape":
                return self.contents(source(node))
            case "Range":
                start, limit, step = (self.contents(value) for value in node.inputs)
                counts = start == (0,) and step == (1,) and limit and isinstance(limit[0], str)
                return limit if counts else None
            case "Expand":
                dims, target = self.dims(source(node)), self.contents(source(node, 1))
                return None if dims is None or target is None else self._broadcast(dims, target)
            case "Reshape" if (target := self.contents(operand(node, 1))) is not None:
                return _reshaped(self.dims(source(node)), target, attribute(node, "allowzero", 0))
        return None

    def _sliced(self, node: ir.Node, dims: Dims) -> _Partial | None:
        """Work out the shape of a table that is cut to a computed length, as positions are."""
        start, end, axes, step = (self.contents(operand(node, index)) for index in (1, 2, 3, 4))
        if start != (0,) or (operand(node, 4) and step != (1,)):
            return None
        match end, axes:
            case (str(length),), (int(axis),):
                sliced = list(dims)
                if dims[axis] != length:
                    sliced[axis] = next(self._symbols)
                    self._capped[sliced[axis]] = length
                return sliced
        return None

    def _broadcast(self, *shapes: Dims) -> Dims:
        columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
        return tuple(self._largest(set(column) - {1}) for column in columns)[::-1]

    def _largest(self, sizes: set[Dim]) -> Dim:
        """Broadcast the sizes of one axis. The same sizes always give the same symbol."""
        # min(n, limit) either equals n, or is 1, or does not broadcast with it.
        sizes = {size for size in sizes if self._capped.get(size) not in sizes}
        numbers = [size for size in sizes if isinstance(size, int)]
        if numbers or len(sizes) < 2:
            return max(numbers) if numbers else next(iter(sizes), 1)
        origins = frozenset(origin for size in sizes for origin in self._origins.get(size, {size}))
        if origins not in self._broadcasts:
            self._broadcasts[origins] = symbol = next(self._symbols)
            self._origins[symbol] = origins
        return self._broadcasts[origins]

    def _enter(self, node: ir.Node, body: ir.Graph) -> None:
        """Describe a body's inputs by rank only, since sizes may change between iterations."""
        for index, value in enumerate(body.inputs):
            if value.type is None and is_op(node, "Loop", "Scan"):
                outer = operand(node, index)
                value.type = outer.type if outer else None
            self._dims[value] = self._complete(_rank_only(_listed(value.shape)))

    def _leave(self, node: ir.Node, bodies: list[ir.Graph]) -> None:
        for index, value in enumerate(node.outputs):
            kind, dims = None, None
            if is_op(node, "If"):
                kind = bodies[0].outputs[index].type
                one, other = (self.dims(body.outputs[index]) for body in bodies)
                if one is not None and other is not None and len(one) == len(other):
                    dims = [a if a == b else None for a, b in zip(one, other, strict=True)]
            elif is_op(node, "Loop", "Scan"):
                loop = node.op_type == "Loop"
                carried = len(node.inputs) - (2 if loop else attribute(node, "num_scan_inputs"))
                result = bodies[0].outputs[index + loop]
                kind, dims = result.type, _rank_only(self.dims(result))
                if dims is not None and index >= carried:
                    dims = [None, *dims]
            self._describe(value, kind, dims)

    def _describe(
        self, value: ir.Value, kind: ir.TypeProtocol | None, partial: _Partial | None
    ) -> None:
        self._dims[value] = dims = self._complete(partial)
        if not (value.is_graph_output() and value.graph is self._model.graph):
            value.type = kind or value.type
            value.shape = None if dims is None or value.type is None else ir.Shape(dims)

    def _complete(self, dims: _Partial | None) -> Dims | None:
        if dims is None:
            return None
        return tuple(next(self._symbols) if dim is None else dim for dim in dims)


def _listed(shape: ir.Shape | None) -> list[Dim | None] | None:
    """List a shape's sizes, with None for the -1 that some exporters write for an unknown one."""
    if shape is None:
        return None
    return [(dim if dim >= 0 else None) if isinstance(dim, int) else dim.value for dim in shape]


def _rank_only(dims: _Partial | None) -> list[Dim | None] | None:
    return None if dims is None else [None] * len(dims)


def _concatenated(parts: Sequence[Dims], axis: int) -> _Partial:
    """Work out a Concat's shape. A cache comes first, so the last part's symbols are preferred."""
    columns = list(zip(*parts, strict=True))
    dims: list[Dim | None] = [
        next((size for size in column if isinstance(size, int)), column[-1]) for column in columns
    ]
    sizes = [size for size in columns[axis] if isinstance(size, int)]
    dims[axis] = sum(sizes) if len(sizes) == len(parts) else None
    return dims


def _reshaped(dims: Dims | None, target: Dims, allow_zero: bool) -> _Partial:
    if dims is None:
        return [None if size in (0, -1) else size for size in target]
    copied = [
        dims[axis] if size == 0 and not allow_zero and axis < len(dims) else size
        for axis, size in enumerate(target)
    ]
    rest = quotient(product(dims), product(size for size in copied if size != -1))
    return [rest if size == -1 else size for size in copied]
