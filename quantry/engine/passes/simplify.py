"""One walk that infers shapes and does at once all that need not wait for the model's inputs."""

import math
from collections.abc import Hashable

import numpy as np
import onnx_ir as ir
from onnx.reference import ReferenceEvaluator

from quantry.engine.graph.branches import inline_branch
from quantry.engine.graph.dimensions import Dims
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import (
    attribute,
    constant,
    draws_randomly,
    is_op,
    made_by,
    scalar,
    source,
    subgraphs,
)
from quantry.engine.graph.lazy_weights import Widened, transposed
from quantry.engine.graph.shapes import Shapes
from quantry.engine.graph.signatures import settings, small_constant
from quantry.engine.tensors.arrays import Array

_FOLDABLE = frozenset(
    """Abs Add And Cast Ceil Clip Concat ConstantOfShape Cos CumSum Div Equal Exp Expand Flatten
    Floor Gather Greater GreaterOrEqual Less LessOrEqual Log MatMul Max Min Mod Mul Neg Not Or Pad
    Pow Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape
    Round Sigmoid Sign Sin Size Slice Split Sqrt Squeeze Sub Tanh Tile Transpose Trilu Unsqueeze
    Where""".split()  # noqa: SIM905
)
_FREE_GROWTH = 1024
"""The elements by which a folded result may exceed its inputs. It is a judgement, not tuned: enough
for shapes and short ranges, and few enough that no large fill is stored in the file."""
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def simplify(editor: Editor) -> None:
    """Fold constants and shape arithmetic, and remove idle, repeated and dead nodes."""
    shapes = Shapes(editor.model)
    seen: dict[Hashable, ir.Node] = {}

    def visit(node: ir.Node) -> None:
        if any(True for _ in subgraphs(node)):
            if is_op(node, "If") and (condition := scalar(node.inputs[0])) is not None:
                inline_branch(editor, node, bool(condition))
            return None
        if node.domain != "" or draws_randomly(node):
            return None
        if _fold_lazily(editor, node) or _fold(editor, shapes, node):
            return None
        if is_op(node, "CastLike") and (dtype := source(node, 1).dtype) is not None:
            editor.rewrite(node, "Cast", [source(node)], to=int(dtype))
            return visit(node)
        if is_op(node, "Transpose"):
            _merge_transposes(editor, node)
        if is_op(node, "Reshape"):
            _fix_target(editor, shapes, node)
        if (same := _unchanged_input(shapes, node)) is not None:
            editor.replace(node.outputs[0], same)
        elif not is_op(node, *_QUANTIZERS):
            _share(editor, node, seen)
        return None

    shapes.walk(editor.model.graph, visit)


def _fold_lazily(editor: Editor, node: ir.Node) -> bool:
    """Fold a Cast or a Transpose of a weight that is kept in 16 bits, and keep it so."""
    tensor = source(node).const_value if is_op(node, "Cast", "Transpose") else None
    if not isinstance(tensor, Widened) or node.outputs[0].dtype != ir.DataType.FLOAT:
        return False
    value = ir.Value(name=editor.fresh(f"{node.outputs[0].name}_value"))
    is_cast = is_op(node, "Cast")
    editor.store(
        value, Widened(tensor.stored) if is_cast else transposed(tensor, attribute(node, "perm"))
    )
    editor.replace(node.outputs[0], value)
    return True


def _fold(editor: Editor, shapes: Shapes, node: ir.Node) -> bool:
    results = _evaluate(editor, shapes, node)
    if results is None:
        return False
    for value, array in zip(node.outputs, results, strict=True):
        if node.graph is not None and (value.uses() or value.is_graph_output()):
            stored = editor.constant(array, f"{value.name}_value")
            if value.is_graph_output():
                editor.replace(value, stored)
            else:
                name, value.name = value.name, ""
                editor.replace(value, stored)
                stored.name = name
    return True


def _evaluate(editor: Editor, shapes: Shapes, node: ir.Node) -> list[Array] | None:
    result = node.outputs[0]
    known, dims = shapes.contents(result), shapes.dims(result)
    if known is not None and _count(known) is not None and result.dtype is not None:
        return [np.array(known, result.dtype.numpy()).reshape(-1 if dims else ())]
    inputs = [value for value in node.inputs if value is not None]
    if node.op_type not in _FOLDABLE or any(value.const_value is None for value in inputs):
        return None
    sizes = [_count(shapes.dims(value)) for value in node.outputs]
    allowed = _FREE_GROWTH + sum(_count(shapes.dims(value)) or 0 for value in inputs)
    if None in sizes or sum(size or 0 for size in sizes) > allowed:
        return None
    if is_op(node, "Cast") and (sizes[0] or 0) > _FREE_GROWTH and _unpacks(node):
        return None
    return run_on_constants(editor, node)


def _unpacks(cast: ir.Node) -> bool:
    """Whether a Cast widens a mask or a table of indices, which quantizing would not shrink."""
    before, after = source(cast).dtype, cast.outputs[0].dtype
    if before is None or after is None or ir.DataType.STRING in (before, after):
        return False
    return after.bitwidth > before.bitwidth and (before == ir.DataType.BOOL or after.is_integer())


def run_on_constants(editor: Editor, node: ir.Node) -> list[Array] | None:
    """Compute the outputs of a node whose inputs are constants, or return None if that fails."""
    inputs = [value for value in node.inputs if value is not None]
    dtypes = [value.dtype for value in node.outputs if value.dtype is not None]
    if len(dtypes) < len(node.outputs):
        return None
    evaluator = ReferenceEvaluator(ir.serde.serialize_node(node), opsets={"": editor.opset})
    try:
        with np.errstate(all="ignore"):
            arrays = evaluator.run(None, {value.name or "": constant(value) for value in inputs})
    except Exception:  # It may be in a branch that never runs, so this is the runtime's business.
        return None
    return [np.asarray(array, dtype.numpy()) for array, dtype in zip(arrays, dtypes, strict=True)]


def _count(dims: Dims | None) -> int | None:
    numbers = [dim for dim in dims or () if isinstance(dim, int)]
    return math.prod(numbers) if dims is not None and len(numbers) == len(dims) else None


def _merge_transposes(editor: Editor, node: ir.Node) -> None:
    earlier = made_by(source(node), "Transpose")
    if earlier and (first := attribute(earlier, "perm")) and (second := attribute(node, "perm")):
        editor.rewrite(node, "Transpose", [source(earlier)], perm=[first[i] for i in second])


def _fix_target(editor: Editor, shapes: Shapes, node: ir.Node) -> None:
    """Replace a computed target by a constant one, in which 0 copies a size and -1 infers one."""
    before, after = shapes.dims(source(node)), shapes.dims(node.outputs[0])
    asked = shapes.contents(source(node, 1))
    if source(node, 1).const_value is not None or before is None or not after or not asked:
        return
    target = [
        size if isinstance(size, int) else 0 if before[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(after)
    ]
    # Beside a copied size that turns out to be 0, -1 is an error that the model did not have.
    risky = -1 in target and 0 in target and -1 not in asked
    if target.count(-1) <= 1 and 0 not in after and not risky:
        editor.rewrite(node, "Reshape", [source(node), np.array(target, np.int64)])


def _unchanged_input(shapes: Shapes, node: ir.Node) -> ir.Value | None:
    """Find the input that the node passes on as it is, if there is one."""
    if not node.inputs or (data := node.inputs[0]) is None:
        return None
    dims = shapes.dims(node.outputs[0])
    keeps_shape = dims is not None and dims == shapes.dims(data)
    match node.op_type:
        case "Identity":
            return data
        case "Dropout" if not any(v.uses() or v.is_graph_output() for v in node.outputs[1:]):
            return data
        case "Cast" if attribute(node, "to") == data.dtype:
            return data
        case "Concat" | "Sum" if len(node.inputs) == 1:
            return data
        case "Expand" | "Flatten" | "Reshape" | "Tile" if keeps_shape:
            return data
        case "Reshape" if dims is not None and (earlier := made_by(data, "Reshape")):
            return source(earlier) if shapes.dims(source(earlier)) == dims else None
        case "Transpose" if (perm := attribute(node, "perm")) and list(perm) == sorted(perm):
            return data
        case op_type if op_type in _NEUTRAL and dims is not None:
            for index in (0, 1) if op_type in ("Add", "Mul") else (0,):
                kept, other = source(node, index), source(node, 1 - index)
                neutral = scalar(other) == _NEUTRAL[op_type]
                if neutral and shapes.dims(kept) == dims:
                    return kept
    return None


def _share(editor: Editor, node: ir.Node, seen: dict[Hashable, ir.Node]) -> None:
    """Make the readers of a node read an earlier node that computes the same."""
    operands = tuple(small_constant(value) or value for value in node.inputs)
    key = id(node.graph), settings(node), operands
    earlier = seen.get(key)
    if earlier is None or earlier.graph is None:
        seen[key] = node
    elif not any(value.is_graph_output() for value in node.outputs):
        for old, new in zip(node.outputs, earlier.outputs, strict=True):
            editor.replace(old, new)
