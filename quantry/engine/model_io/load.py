"""Loading a user's model, from a file or a zip, with its external data left on disk."""

import hashlib
import math
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message

from quantry.catalog import limits
from quantry.engine.context import Context
from quantry.engine.graph.maps import hide_map_types
from quantry.engine.graph.storage import INLINE_BYTES
from quantry.engine.model_io.lazy_parse import parse_lazily
from quantry.engine.partitions.blocks import LARGE_BYTES
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.archives import Member
from quantry.files.inlining import graph_passed_to_function
from quantry.files.models import ModelFiles, damaged_model, open_model, short_data_file
from quantry.files.npy import is_possible
from quantry.files.outline import is_count
from quantry.files.protos import nested_messages
from quantry.files.wire import WireError
from quantry.files.wording import brief, quoted

_CHUNK_BYTES = 1 << 20  # Any size gives the same digest.
_Part = tuple[Message, str]


@dataclass(frozen=True)
class LoadedModel:
    """A user's model in memory, with the facts about its files."""

    model: ir.Model
    path: Path
    """An .onnx file that a stock session can open."""
    bytes: int
    """The size of the model and its external data together."""
    external: bool
    fingerprint: str
    """SHA-256 over the model and its data files, the same whether or not they came zipped."""


def load_model(path: Path, context: Context) -> LoadedModel:
    """Read and check a model file or a zip of one. Raises InputError if it cannot be used."""
    with open_model(path, siblings=True) as files:
        members = list(dict.fromkeys([files.model, *files.data.values()]))
        fingerprint = _fingerprint(members)
        proto, weights = _parse(files)
        parts = list(nested_messages(proto))
        _check_attributes(proto, parts)
        external = [(part, field) for part, field in parts if _is_external(part)]
        for tensor, _ in external:
            _check_extent(tensor, files)
        # Saving a model elsewhere carries along only the external data of its initializers.
        inlined = [
            tensor
            for tensor, field in external
            if field != "initializer" or _byte_size(tensor) <= INLINE_BYTES
        ]
        _check_unpacked_size(inlined, parts)
        on_disk = path.absolute()
        if not _usable_in_place(files):
            on_disk = _stage(proto, [tensor for tensor, _ in external], files, context)
    for tensor in inlined:
        _inline(tensor, on_disk.parent)
    model = _deserialize(proto, parts)
    for name, array in weights.items():
        model.graph.initializers[name].const_value = ir.tensor(array, name=name)
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        ir.external_data.set_base_dir(graph, on_disk.parent)
    size = sum(member.size for member in members)
    return LoadedModel(model, on_disk, size, bool(files.data), fingerprint)


def _fingerprint(members: list[Member]) -> str:
    digest = hashlib.sha256()
    for member in members:
        with member.open() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def _parse(files: ModelFiles) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model, and those of its weights that were left out of it."""
    member = files.model
    offset = member.offset() if member.size > LARGE_BYTES and not files.data else None
    try:
        if offset is not None:
            return parse_lazily(member, offset)
        return onnx.ModelProto.FromString(member.read()), {}
    except (DecodeError, WireError) as error:
        raise damaged_model(error) from error


def _check_attributes(proto: onnx.ModelProto, parts: list[_Part]) -> None:
    for attribute in _attributes(parts):
        # The C library takes a locale with a slash in it for a path, and loads what is there.
        if attribute.name == "locale" and b"/" in attribute.s:
            raise InputError(
                "unsupported_model",
                "The model gives a path as a `locale`. Name an installed one, such as `C`.",
            )
        if attribute.ref_attr_name and attribute.type in (attribute.GRAPH, attribute.GRAPHS):
            raise graph_passed_to_function()
    if any(attribute.ref_attr_name for attribute in _attributes(nested_messages(proto.graph))):
        raise damaged_model("a node outside any function refers to a function's attribute")


def _attributes(parts: Iterable[_Part]) -> Iterator[onnx.AttributeProto]:
    return (part for part, _ in parts if isinstance(part, onnx.AttributeProto))


def _check_unpacked_size(inlined: list[onnx.TensorProto], parts: list[_Part]) -> None:
    """Refuse sparse tensors and external constants that would take too much memory to unpack."""
    size = sum(map(_byte_size, inlined))
    for part, _ in parts:
        if isinstance(part, onnx.SparseTensorProto):
            size += _byte_size(onnx.TensorProto(dims=part.dims, data_type=part.values.data_type))
    limits.enforce(
        size,
        limits.MODEL_FILE_BYTES,
        "The model's sparse tensors and external constants unpack to {} bytes",
        "Save its weights as dense initializers.",
    )


def _is_external(part: Message) -> bool:
    return isinstance(part, onnx.TensorProto) and part.data_location == part.EXTERNAL


def _entry(tensor: onnx.TensorProto, key: str) -> str:
    entries: dict[str, str] = {entry.key: entry.value for entry in tensor.external_data}
    return entries.get(key, "")


def _offset(tensor: onnx.TensorProto) -> int:
    return int(_entry(tensor, "offset") or 0)


def _byte_size(tensor: onnx.TensorProto) -> int:
    if not is_possible(tuple(tensor.dims), itemsize=1):
        raise damaged_model("a tensor has a shape that no array has")
    try:
        return math.ceil(math.prod(tensor.dims) * ir.DataType(tensor.data_type).itemsize)
    except (ValueError, TypeError) as error:
        raise damaged_model(error) from error


def _check_extent(tensor: onnx.TensorProto, files: ModelFiles) -> None:
    """Refuse an external tensor whose shape says that it reaches past the end of its file."""
    location, offset = _entry(tensor, "location"), _entry(tensor, "offset") or "0"
    if location not in files.data or not is_count(offset):
        raise damaged_model(f"the external tensor {quoted(tensor.name)} is described wrongly")
    end, size = _offset(tensor) + _byte_size(tensor), files.data[location].size
    if end > size:
        raise short_data_file(location, size, end)


def _usable_in_place(files: ModelFiles) -> bool:
    """Whether the files can be read where they are: not in a zip, and not through a link."""
    folder = files.model.file.parent.resolve()
    return files.model.entry is None and all(
        member.file.resolve() == folder / location and member.file.stat().st_nlink == 1
        for location, member in files.data.items()
    )


def _stage(
    proto: onnx.ModelProto, external: list[onnx.TensorProto], files: ModelFiles, context: Context
) -> Path:
    """Copy the model's files into scratch under names of our own, and point `proto` at them."""
    folder = Path(tempfile.mkdtemp(prefix="model-", dir=context.scratch)).absolute()
    path = folder / "model.onnx"
    if not files.data:
        files.model.copy_to(path)
        return path
    # One copy of each file, however many ways the model has of spelling its path.
    names = {member: f"data-{index}" for index, member in enumerate(files.data.values())}
    for member, name in names.items():
        member.copy_to(folder / name)
    for tensor in external:
        name = names[files.data[_entry(tensor, "location")]]
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = name
    path.write_bytes(proto.SerializeToString())
    return path


def _inline(tensor: onnx.TensorProto, folder: Path) -> None:
    with (folder / _entry(tensor, "location")).open("rb") as file:
        file.seek(_offset(tensor))
        tensor.raw_data = file.read(_byte_size(tensor))
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _deserialize(proto: onnx.ModelProto, parts: list[_Part]) -> ir.Model:
    hide_map_types(proto.graph)
    try:
        for part, _ in parts:
            if isinstance(part, onnx.GraphProto):
                _densify(part)
        return ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, TypeError, LookupError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, NotImplementedError):
            raise InputError(
                "unsupported_model",
                f"The model cannot be quantized: {str(cause).split('. ')[0].rstrip('.')}. "
                "Export it with plain tensors only.",
            ) from error
        raise InputError(
            "invalid_model", f"The model is not valid ONNX: {brief(cause)}. Export it again."
        ) from error


def _densify(graph: onnx.GraphProto) -> None:
    """Store sparse initializers as the runtime will hold them: the graph library drops them."""
    for sparse in graph.sparse_initializer:
        values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
    graph.ClearField("sparse_initializer")
