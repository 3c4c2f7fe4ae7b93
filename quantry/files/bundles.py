"""Several files as one zip, which is how they cross HTTP: external data, folders of images."""

import os
import shutil
import stat
import zipfile
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import Message

from quantry.files.archives import open_archive
from quantry.files.models import open_model
from quantry.schemas.job import MODEL_FILE
from quantry.schemas.task import external_data_of

_COPY_BYTES = 1 << 20
_UNIX = 3


def external_files(model: Path) -> dict[str, Path]:
    """The data files that lie beside a model, by their paths from its folder."""
    with open_model(model, siblings=True) as files:
        return {data.name: data.file for data in files.data.values() if data.entry is None}


def pack_model(model: Path, archive: Path) -> Path:
    """The model itself if it is one file, or else `archive`, filled with all of its files."""
    data = external_files(model)
    return write_zip({MODEL_FILE: model} | data, archive) if data else model


def pack_dataset(dataset: Path, archive: Path) -> Path:
    """The dataset itself if it is a file, or else `archive`, filled with the folder's files."""
    if not dataset.is_dir():
        return dataset
    with open_archive(dataset, "dataset") as members:
        return write_zip({member.name: member.file for member in members}, archive)


def write_zip(members: dict[str, Path], archive: Path) -> Path:
    with zipfile.ZipFile(archive, "w") as bundle:
        for name, file in members.items():
            entry = plain_entry(readable_name(name))
            entry.file_size = file.stat().st_size  # tells zipfile whether it needs Zip64
            with file.open("rb") as source, bundle.open(entry, "w") as target:
                shutil.copyfileobj(source, target, _COPY_BYTES)
    return archive


def plain_entry(name: str) -> zipfile.ZipInfo:
    """With no trace of time or owner, the same files give the same zip, which is uploaded once."""
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = _UNIX, (stat.S_IFREG | 0o644) << 16
    return entry


def readable_name(name: str) -> str:
    """A file's name as valid Unicode, whichever bytes the file system holds."""
    return os.fsencode(name).decode(errors="backslashreplace")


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
