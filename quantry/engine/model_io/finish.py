"""The last edits to a quantized model: the upload's interface, and no bytes spent on labels."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx_ir as ir

from quantry.engine.graph.inspect import all_nodes, values
from quantry.engine.graph.storage import stored_tensors
from quantry.engine.model_io.interface import match_output_shapes
from quantry.engine.model_io.load import LoadedModel

_NOTICEABLE = 0.01
"""The share of the weights' bytes from which names or annotations are cut. It is a judgement: they
help whoever opens the file, and at this share they do not show in a ratio of two digits."""
_READABLE = 32
"""Names up to this length survive the cut. It is a judgement: it fits names written by hand."""
_TIGHT = 0.75
"""From this share of the upload's size on, every inner name is cut. It is a judgement that leaves
room for the error of the estimate."""
_FRAMING = 24
"""Roughly the bytes that protobuf spends on a node or a `value_info` entry, besides names."""


def finish(model: ir.Model, upload: LoadedModel, scratch: Path | None = None) -> dict[str, str]:
    """Make a quantized model ready to be saved, in place, and return its tensors' new names.

    The inputs and outputs show as the upload's do, and nodes from the upload keep their names.
    Inner tensors may lose their types and shapes, so give this function a copy of any model that
    is still to be analysed. The result maps the former name of each renamed tensor to its new one.
    """
    weights = sum(tensor.nbytes for tensor in stored_tensors(model))
    _forget_axis_names(model)
    if _annotation_bytes(model) > _NOTICEABLE * weights:
        _drop_annotations(model)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        match_output_shapes(model, upload, Path(folder))
    names = _name_bytes(model)
    if names <= _NOTICEABLE * weights:
        return {}
    size = weights + names + _FRAMING * len(all_nodes(model))
    longest = 0 if size > _TIGHT * upload.bytes else _READABLE
    _shorten_node_names(model, upload.model, longest)
    return _shorten_tensor_names(model, longest)


def _inner_values(model: ir.Model) -> Iterator[ir.Value]:
    ends = {*model.graph.inputs, *model.graph.outputs}
    for graph in model.graphs():
        yield from (value for value in values(graph) if value.name and value not in ends)


def _is_body_end(value: ir.Value) -> bool:
    """Whether an inner value is a subgraph's input or output, which must declare its type."""
    return value.is_graph_input() or value.is_graph_output()


def _forget_axis_names(model: ir.Model) -> None:
    """Keep only the numbers in inner shapes, because a session passes names on to the outputs."""
    for value in _inner_values(model):
        if value.is_initializer() and not _is_body_end(value):
            value.type = value.shape = None  # The tensor itself says both.
        elif value.shape is not None:
            value.shape = ir.Shape([dim if isinstance(dim, int) else None for dim in value.shape])


def _annotation_bytes(model: ir.Model) -> int:
    inner = list(_inner_values(model))
    annotated: list[ir.Value | ir.Node] = [*inner, *all_nodes(model)]
    notes = (
        text or ""
        for item in annotated
        for text in (item.doc_string, *item.metadata_props, *item.metadata_props.values())
    )
    return sum(map(len, notes)) + sum(len(str(v.name)) + _FRAMING for v in inner if v.type)


def _drop_annotations(model: ir.Model) -> None:
    """Remove the inner types, shapes and notes. A runtime infers the first two for itself."""
    for node in all_nodes(model):
        node.doc_string = None
        node.metadata_props.clear()
    for value in _inner_values(model):
        value.doc_string = None
        value.metadata_props.clear()
        if not _is_body_end(value):
            value.type = value.shape = None


def _name_bytes(model: ir.Model) -> int:
    tensors = sum(len(str(v.name)) * (1 + len(v.uses())) for v in _inner_values(model))
    return tensors + sum(len(node.name or "") for node in all_nodes(model))


def _short_names(prefix: str, taken: Iterable[str | None]) -> Iterator[str]:
    used = set(taken)
    return (name for count in itertools.count() if (name := f"{prefix}{count}") not in used)


def _shorten_node_names(model: ir.Model, upload: ir.Model, longest: int) -> None:
    given, nodes = {node.name for node in all_nodes(upload)}, all_nodes(model)
    names = _short_names("n", (node.name for node in nodes))
    for node in nodes:
        if node.name not in given and len(node.name or "") > longest:
            node.name = min(node.name or "", next(names), key=len)


def _shorten_tensor_names(model: ir.Model, longest: int) -> dict[str, str]:
    names = _short_names("t", (value.name for graph in model.graphs() for value in values(graph)))
    renamed: dict[str, str] = {}
    for value in list(_inner_values(model)):
        if len(name := str(value.name)) > longest and len(short := next(names)) < len(name):
            value.name = renamed[name] = short
    return renamed
