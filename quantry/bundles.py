"""Several files as one zip, which is how they cross HTTP: external data, folders of images."""

import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import Message

from quantry.formats.models import inspect_model
from quantry.schemas.job import MODEL_FILE
from quantry.schemas.task import external_data_of


def external_files(model: Path) -> list[str]:
    """The data files that lie beside a model, relative to its folder."""
    if zipfile.is_zipfile(model):
        return []
    return list(inspect_model(model, siblings=True).data_files)


def pack_model(model: Path, archive: Path) -> Path:
    """The model itself if it is one file, or else `archive`, filled with all of its files."""
    names = external_files(model)
    if not names:
        return model
    return _pack({MODEL_FILE: model} | {name: model.parent / name for name in names}, archive)


def pack_dataset(dataset: Path, archive: Path) -> Path:
    """The dataset itself if it is a file, or else `archive`, filled with the folder's files."""
    if not dataset.is_dir():
        return dataset
    files = sorted(file for file in dataset.rglob("*") if file.is_file())
    return _pack({file.relative_to(dataset).as_posix(): file for file in files}, archive)


def _pack(members: dict[str, Path], archive: Path) -> Path:
    with zipfile.ZipFile(archive, "w", strict_timestamps=False) as bundle:
        for name, file in members.items():
            bundle.write(file, name)
    return archive


def unpack_model(archive: Path, output: Path) -> None:
    """Write a job's zipped model as `output`, and its external data under a name to match."""
    data = external_data_of(output)
    with zipfile.ZipFile(archive) as bundle:
        model = onnx.load_model_from_string(bundle.read(MODEL_FILE))
        with bundle.open(external_data_of(Path(MODEL_FILE)).name) as source, data.open("wb") as to:
            shutil.copyfileobj(source, to)
    for tensor in _tensors(model):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = data.name
    output.write_bytes(model.SerializeToString())


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Every tensor at any depth: initializers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if isinstance(value, Message) else value:
                yield from _tensors(child)
