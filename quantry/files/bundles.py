"""Several files as one zip, which is how they cross HTTP: external data, folders of images."""

import os
import shutil
import stat
import zipfile
from pathlib import Path

import onnx

from quantry.files.archives import open_archive, reporting_damage, scan
from quantry.files.folders import MARKER, ModelFolder, inside, is_folder, marker_for
from quantry.files.models import inspect_model, open_model
from quantry.files.protos import nested_messages
from quantry.schemas.job import MODEL_FILE
from quantry.schemas.task import external_data_of

_COPY_BYTES = 1 << 20
_UNIX = 3


def external_files(model: Path) -> dict[str, Path]:
    """The data files that lie beside a model, by their paths from its folder."""
    if is_folder(model):
        return {}
    with open_model(model, siblings=True) as files:
        return {data.name: data.file for data in files.data.values() if data.entry is None}


def pack_model(model: Path, archive: Path) -> Path:
    """The model itself if it is one file, or else `archive`, filled with all of its files."""
    if model.is_dir():
        return _pack_folder(model, archive)
    data = external_files(model)
    return write_zip({MODEL_FILE: model} | data, archive) if data else model


def _pack_folder(path: Path, archive: Path) -> Path:
    """The other forms of a part stay behind, as a job would only name them."""
    inspect_model(path, siblings=True)
    folder, marker = ModelFolder.of(path), archive.with_name(MARKER)
    marker.write_bytes(marker_for(list(folder.layout.alternatives)))
    members = {name: member.file for name, member in folder.kept.items()}
    return write_zip(members | {MARKER: marker}, archive)


def zip_folder(folder: Path, archive: Path) -> Path:
    """Store all the files under a folder in a new zip, and return its path."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return write_zip({file.relative_to(folder).as_posix(): file for file in files}, archive)


def unpack_folder(archive: Path, output: Path) -> None:
    """Write the files of a job's zipped folder under the new folder `output`."""
    output.mkdir()
    with reporting_damage("model"):
        for member in scan(archive, "model"):
            member.copy_to(inside(output, member.name))


def pack_dataset(dataset: Path, archive: Path) -> Path:
    """The dataset itself if it is a file, or else `archive`, filled with the folder's files."""
    if not dataset.is_dir():
        return dataset
    with open_archive(dataset, "dataset") as members:
        return write_zip({member.name: member.file for member in members}, archive)


def write_zip(members: dict[str, Path], archive: Path) -> Path:
    """Store files in a new zip under the given names, and return its path."""
    with zipfile.ZipFile(archive, "w") as bundle:
        for name, file in members.items():
            entry = plain_entry(readable_name(name))
            entry.file_size = file.stat().st_size  # tells zipfile whether it needs Zip64
            with file.open("rb") as source, bundle.open(entry, "w") as target:
                shutil.copyfileobj(source, target, _COPY_BYTES)
    return archive


def plain_entry(name: str) -> zipfile.ZipInfo:
    """A zip entry with no time or owner, so that the same files give the same zip."""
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
    _save_with_data_at(model, output, data.name)


def rename_data(model: Path, name: str) -> None:
    """Give another name to the external data of a model that a job has written."""
    external_data_of(model).replace(model.with_name(name))
    _save_with_data_at(onnx.load_model_from_string(model.read_bytes()), model, name)


def _save_with_data_at(model: onnx.ModelProto, output: Path, location: str) -> None:
    for tensor in (
        part for part, _ in nested_messages(model) if isinstance(part, onnx.TensorProto)
    ):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = location
    output.write_bytes(model.SerializeToString())
