"""A job's inputs: files that must be readable, or arrays and models in memory that become files."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from quantry.api.hub import fetch_folder, is_hub_name
from quantry.errors import InputError

if TYPE_CHECKING:
    import onnx
    from numpy.typing import ArrayLike, NDArray

PathLike = str | os.PathLike[str]
ModelLike: TypeAlias = "PathLike | onnx.ModelProto"
DataLike: TypeAlias = (
    "PathLike | NDArray[Any] | Mapping[str, ArrayLike]"
    " | Iterable[Mapping[str, ArrayLike] | NDArray[Any]]"
)

_UNNAMED = "arr_0"
"""NumPy's key for an array with no name, which serves a model with one input."""


def check_source(path: Path, *, may_be_folder: bool = False) -> None:
    """Refuse an input path that is missing, unreadable or not a file."""
    if not path.exists():
        raise InputError("file_not_found", f"There is no file {path}. Check the path.")
    if not os.access(path, os.R_OK):
        raise InputError("file_not_readable", f"Cannot read {path}. Check its permissions.")
    if not path.is_file() and not (path.is_dir() and may_be_folder):
        raise InputError("not_a_file", f"{path} is a folder or a pipe. Name a file.")


def as_file(kind: str, source: "ModelLike | DataLike", stem: Path) -> Path:
    """Return the path of a model, dataset or profile, saving one in memory at `stem` first."""
    if isinstance(source, str | os.PathLike):
        if kind == "model" and is_hub_name(source):
            return fetch_folder(source, stem)
        check_source(Path(source), may_be_folder=kind != "profile")
        return Path(source)
    if kind == "dataset":
        return _save_samples(source, stem.with_suffix(".npz"))
    if kind == "model":
        return _save_model(source, stem.with_suffix(".onnx"))
    raise _unusable(f"A {kind} is given by its path", source)


def _save_model(model: object, path: Path) -> Path:
    import onnx
    from google.protobuf.message import EncodeError

    if not isinstance(model, onnx.ModelProto):
        raise _unusable("A model is a path or an onnx.ModelProto", model)
    try:
        path.write_bytes(model.SerializeToString(deterministic=True))
    except (EncodeError, ValueError) as error:
        raise InputError(
            "too_large",
            "A model of 2 GiB or more cannot be given in memory. Save it with "
            "`onnx.save(model, path, save_as_external_data=True)`, and give the path.",
        ) from error
    return path


def _save_samples(data: object, path: Path) -> Path:
    """Save samples as an .npz file, one array at a time.

    `numpy.savez` would hold all samples at once, and cannot take an input named `file`.
    """
    import numpy as np

    from quantry.files.bundles import plain_entry

    with zipfile.ZipFile(path, "w") as archive:
        for key, values in _keyed(data):
            with archive.open(plain_entry(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, _array(key, values), allow_pickle=False)
    return path


def _keyed(data: object) -> Iterator[tuple[str, object]]:
    """Yield each array of the data with its key in an .npz file."""
    if isinstance(data, Mapping) or hasattr(data, "__array__"):
        yield from _named(data).items()
    elif isinstance(data, Iterable) and not isinstance(data, bytes):
        for index, sample in enumerate(data):
            yield from ((f"{index}/{name}", values) for name, values in _named(sample).items())
    else:
        raise _unusable("Data is a path, an array, a dict of arrays or a list of samples", data)


def _named(arrays: object) -> Mapping[str, object]:
    return arrays if isinstance(arrays, Mapping) else {_UNNAMED: arrays}


def _array(key: str, values: object) -> "NDArray[Any]":
    import numpy as np

    try:
        array = np.asarray(values, order="C")
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            "not_an_array",
            f"{key!r} in the data is not an array: {error} For samples of different lengths, "
            "give a list with a dict for each.",
        ) from error
    if array.dtype.hasobject:
        if not all(isinstance(item, str) for item in array.flat):
            raise InputError(
                "not_an_array",
                f"{key!r} in the data holds Python objects. Give numbers or strings; for samples "
                "of different lengths, give a list with a dict for each.",
            )
        return np.array(array.tolist(), str)
    return array


def _unusable(rule: str, given: object) -> InputError:
    return InputError("wrong_type", f"{rule}, not {type(given).__name__}.")
