"""Finding a model and its external data, in a bare file or a zip, and checking both."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

import onnx
from google.protobuf.message import DecodeError

from quantry.errors import InputError
from quantry.formats import limits
from quantry.formats.archives import Member, open_archive
from quantry.formats.contents import ADVICE, identify, identify_file, refuse_mistake
from quantry.formats.outline import Outline, read_outline
from quantry.formats.wording import listed

_DATASETS = {"npy": "a NumPy array", "json": "JSON", "image": "an image"}


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    """NumPy's name for a tensor's elements; else `string`, `sequence`, `map` and so on."""
    shape: list[int | str | None] | None
    """A free axis has its name or None. None for the whole: the rank is unknown."""


@dataclass(frozen=True)
class ModelInfo:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    data_files: list[str]
    """The locations of external data, as the model spells them."""


@dataclass(frozen=True)
class ModelFiles:
    model: Member
    data: dict[str, Member]
    """By location."""
    outline: Outline


def inspect_model(path: Path, *, siblings: bool) -> ModelInfo:
    """Check a model in bounded memory. With `siblings`, its data files may lie beside it."""
    with open_model(path, siblings=siblings) as files:
        outline = files.outline
    return ModelInfo(
        inputs=[_describe(v) for v in outline.inputs if v.name not in outline.initializers],
        outputs=[_describe(value) for value in outline.outputs],
        data_files=list(files.data),
    )


@contextmanager
def open_model(path: Path, *, siblings: bool) -> Iterator[ModelFiles]:
    content = identify_file(path, "model")
    if content == "zip":
        with open_archive(path, "model") as members:
            model, outline = _only_model(members)
            by_name = {posixpath.normpath(member.name): member for member in members}
            find = partial(_in_archive, by_name, posixpath.dirname(model.name))
            yield ModelFiles(model, _data_files(outline, find, "in the zip"), outline)
        return
    if content in _DATASETS:
        raise InputError(
            "not_a_model",
            f"The model file is {_DATASETS[content]}, not an ONNX model. "
            "If it holds samples, send it as the dataset.",
        )
    model = Member.of_file(path, path.name)
    outline = _outline(model, looks_right=content == "onnx")
    if outline.data_files and not siblings:
        locations = [_contained(location) for location in sorted(outline.data_files)]
        raise InputError(
            "missing_external_data",
            f"The model keeps its weights in other files: {listed(locations)}. Send one zip of "
            "the model and those files, made with `python -m zipfile -c model.zip FILES`.",
        )
    yield ModelFiles(model, _data_files(outline, partial(_beside, path), "beside it"), outline)


def _outline(model: Member, looks_right: bool) -> Outline:
    if looks_right and model.size >= limits.MODEL_FILE_BYTES:
        raise InputError(
            "too_large",
            "An ONNX file cannot be 2 GiB or more. Save the model with external data: "
            "`onnx.save(model, path, save_as_external_data=True)`.",
        )
    try:
        with model.open() as stream:
            outline = read_outline(stream, model.size)
    except DecodeError as error:
        if looks_right:
            raise damaged_model(error) from error
        message = f"The model file is not an ONNX model or a zip of one. {ADVICE['model']}"
        raise InputError("not_a_model", message) from error
    if not outline.outputs:
        raise InputError("invalid_model", "The model has no outputs. Export it again.")
    return outline


def damaged_model(cause: Exception | str) -> InputError:
    return InputError(
        "damaged_file",
        f"The ONNX model is cut short or damaged: {cause}. Export or download it again.",
    )


def _only_model(members: list[Member]) -> tuple[Member, Outline]:
    models, faults = [], []
    for member in members:
        head = member.head()
        try:
            if identify(head) == "onnx":  # as raw weights may also look, by chance
                models.append((member, _outline(member, looks_right=True)))
            elif member.name.lower().endswith(".onnx"):
                refuse_mistake(head, "model", f"{member.name!r} in the zip")
        except InputError as fault:
            faults.append(fault)
    if len(models) > 1:
        names = listed(member.name for member, _ in models)
        raise InputError(
            "several_models", f"The zip holds several models: {names}. Send one at a time."
        )
    if models:
        return models[0]
    if faults:
        raise faults[0]
    raise InputError(
        "not_a_model",
        f"The model file is a zip or npz with no ONNX model in it. It holds "
        f"{listed(member.name for member in members)}. If those are samples, send it as the "
        "dataset; otherwise zip the .onnx file together with its external data.",
    )


def _data_files(
    outline: Outline, find: Callable[[str], Member | None], where: str
) -> dict[str, Member]:
    found = {location: find(_contained(location)) for location in sorted(outline.data_files)}
    files = {location: member for location, member in found.items() if member}
    if missing := [location for location in found if location not in files]:
        raise InputError(
            "missing_external_data",
            f"The model's external data is not {where}: {listed(missing)}. "
            "Put each file at that path, counted from the model's folder.",
        )
    for location, member in files.items():
        if member.size < outline.data_files[location]:
            refuse_mistake(member.head(), "model", f"The external data file {location!r}")
            raise short_data_file(location, member.size, outline.data_files[location])
    return files


def short_data_file(location: str, size: int, needed: int) -> InputError:
    return InputError(
        "damaged_file",
        f"The external data file {location!r} has {size:,} bytes, and the model needs "
        f"{needed:,}. It is cut short or belongs to another model: copy it again.",
    )


def _contained(location: str) -> str:
    """The location as a plain relative path, provided that it stays in the model's folder."""
    path = PureWindowsPath(location)  # knows both separators, and drives
    if path.anchor or ".." in path.parts or not path.parts or "\0" in location:
        raise _outside(location)
    return path.as_posix()


def _outside(location: str) -> InputError:
    return InputError(
        "unsafe_external_data",
        f"The model's external data at {location!r} lies outside the model's folder. "
        "Save the model with its data files beside it.",
    )


def _in_archive(members: dict[str, Member], folder: str, location: str) -> Member | None:
    return members.get(posixpath.normpath(posixpath.join(folder, location)))


def _beside(model: Path, location: str) -> Member | None:
    path = model.parent / location
    try:
        if not path.is_file():
            return None
    except OSError:  # such as a name too long for any file to have
        return None
    # In a hub's cache the model and its data are all links into one folder.
    in_cache = model.is_symlink() and path.is_symlink() and _link_home(path) == _link_home(model)
    if not in_cache and not path.resolve().is_relative_to(model.parent.resolve()):
        raise _outside(location)
    return Member.of_file(path, location)


def _link_home(link: Path) -> Path:
    return (link.parent / link.readlink()).parent.resolve()


def _describe(value: onnx.ValueInfoProto) -> TensorInfo:
    name, kind = value.name, value.type.WhichOneof("value") or "unknown"
    if kind != "tensor_type":
        return TensorInfo(name, kind.removesuffix("_type"), None)
    tensor = value.type.tensor_type
    shape = [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else str(axis.dim_param) or None
        for axis in tensor.shape.dim
    ]
    return TensorInfo(name, _dtype(tensor.elem_type), shape if tensor.HasField("shape") else None)


def _dtype(element: int) -> str:
    if element == onnx.TensorProto.STRING:
        return "string"
    if element not in onnx.helper.get_all_tensor_dtypes():
        return "unknown"
    return onnx.helper.tensor_dtype_to_np_dtype(element).name
