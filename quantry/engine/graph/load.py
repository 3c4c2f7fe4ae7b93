"""Loading a user's model, from a file or a zip, with its external data left on disk."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError, Message

from quantry.engine.context import Context
from quantry.errors import InputError
from quantry.formats import limits
from quantry.formats.archives import Member
from quantry.formats.models import ModelFiles, damaged_model, open_model, short_data_file

# Shape inference reads small constants, and cannot read them from an external file.
_INLINE_BYTES = 1024
_CHUNK_BYTES = 1 << 20
_HOLDERS = (
    onnx.GraphProto,
    onnx.NodeProto,
    onnx.AttributeProto,
    onnx.FunctionProto,
    onnx.SparseTensorProto,
    onnx.TrainingInfoProto,
)


@dataclass(frozen=True)
class LoadedModel:
    model: ir.Model
    path: Path
    """An .onnx file that a stock session can open."""
    bytes: int
    """External data included."""
    external: bool
    fingerprint: str
    """SHA-256 over the model and its data files, the same whether or not they came zipped."""


def load_model(path: Path, context: Context) -> LoadedModel:
    with open_model(path, siblings=True) as files:
        members = [files.model, *files.data.values()]
        fingerprint = _fingerprint(members)
        proto = _parse(files.model)
        external = list(_external_tensors(proto))
        for tensor, _ in external:
            _check_extent(tensor, files)
        on_disk = path.absolute() if _usable_in_place(files) else _stage(proto, files, context)
    for tensor, is_initializer in external:
        # Saving a model elsewhere carries along only the external data of its initializers.
        if not is_initializer or _byte_size(tensor) <= _INLINE_BYTES:
            _inline(tensor, on_disk.parent)
    model = _deserialize(proto)
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        ir.external_data.set_base_dir(graph, on_disk.parent)
    size = sum({(member.file, member.name): member.size for member in members}.values())
    return LoadedModel(model, on_disk, size, bool(files.data), fingerprint)


def _fingerprint(members: list[Member]) -> str:
    digest = hashlib.sha256()
    for member in members:
        with member.open() as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                digest.update(chunk)
    return digest.hexdigest()


def _parse(member: Member) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    try:
        with member.open() as stream:
            proto.ParseFromString(stream.read())
    except DecodeError as error:
        raise damaged_model(error) from error
    return proto


def _external_tensors(message: Message) -> Iterator[tuple[onnx.TensorProto, bool]]:
    """Each one wherever it is nested, and whether it is an initializer."""
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        for item in [value] if isinstance(value, Message) else value:
            if isinstance(item, _HOLDERS):
                yield from _external_tensors(item)
            elif isinstance(item, onnx.TensorProto) and item.data_location == item.EXTERNAL:
                yield item, field.name == "initializer"


def _entry(tensor: onnx.TensorProto, key: str) -> str:
    entries: dict[str, str] = {entry.key: entry.value for entry in tensor.external_data}
    return entries.get(key, "")


def _offset(tensor: onnx.TensorProto) -> int:
    return int(_entry(tensor, "offset") or 0)


def _byte_size(tensor: onnx.TensorProto) -> int:
    return ir.serde.TensorProtoTensor(tensor).nbytes


def _check_extent(tensor: onnx.TensorProto, files: ModelFiles) -> None:
    """A tensor need not state its length, so only its shape shows whether the file holds it."""
    location = _entry(tensor, "location")
    if location not in files.data or min(tensor.dims, default=0) < 0:
        raise damaged_model(f"the external tensor {tensor.name!r} is described wrongly")
    try:
        end, size = _offset(tensor) + _byte_size(tensor), files.data[location].size
    except (ValueError, TypeError) as error:
        raise damaged_model(error) from error
    if end > size:
        raise short_data_file(location, size, end)


def _usable_in_place(files: ModelFiles) -> bool:
    """Neither the runtime nor the graph library will read external data through a link."""
    folder = files.model.file.parent.resolve()
    return files.model.entry is None and all(
        member.file.resolve() == folder / location and member.file.stat().st_nlink == 1
        for location, member in files.data.items()
    )


def _stage(proto: onnx.ModelProto, files: ModelFiles, context: Context) -> Path:
    """Copy the model's files into scratch under names of our own, and point `proto` at them."""
    folder = Path(tempfile.mkdtemp(prefix="model-", dir=context.scratch)).absolute()
    path = folder / "model.onnx"
    if not files.data:
        _copy(files.model, path)
        return path
    names = {location: f"data-{index}" for index, location in enumerate(files.data)}
    for location, member in files.data.items():
        _copy(member, folder / names[location])
    for tensor, _ in _external_tensors(proto):
        name = names[_entry(tensor, "location")]
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = name
    path.write_bytes(proto.SerializeToString())
    return path


def _copy(member: Member, path: Path) -> None:
    with member.open() as source, path.open("wb") as target:
        shutil.copyfileobj(source, target, _CHUNK_BYTES)


def _inline(tensor: onnx.TensorProto, folder: Path) -> None:
    with (folder / _entry(tensor, "location")).open("rb") as file:
        file.seek(_offset(tensor))
        tensor.raw_data = file.read(_byte_size(tensor))
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _deserialize(proto: onnx.ModelProto) -> ir.Model:
    try:
        _densify(proto.graph)
        return ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError, TypeError, IndexError) as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, NotImplementedError):
            raise InputError(
                "unsupported_model",
                f"The model cannot be quantized: {str(cause).split('. ')[0].rstrip('.')}. Export "
                "it with plain tensors only (from scikit-learn, with the option `zipmap=False`).",
            ) from error
        raise InputError(
            "invalid_model", f"The model is not valid ONNX: {cause}. Export it again."
        ) from error


def _densify(graph: onnx.GraphProto) -> None:
    """Store sparse initializers as the runtime will hold them: the graph library drops them."""
    for sparse in graph.sparse_initializer:
        values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
        if np.prod(sparse.dims, dtype=float) * values.itemsize >= limits.MODEL_FILE_BYTES:
            raise InputError(
                "too_large", f"The sparse tensor {sparse.values.name!r} unpacks to 2 GiB or more."
            )
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        graph.initializer.append(onnx.numpy_helper.from_array(dense, sparse.values.name))
    graph.ClearField("sparse_initializer")
