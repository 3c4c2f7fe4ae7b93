"""Finding a model and its external data, in a bare file or a zip, and checking both."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from quantry.catalog import limits
from quantry.catalog.data_formats import FILE_TYPES, TAR, ZIP
from quantry.errors import InputError
from quantry.files.archives import Member, reporting_damage, scan
from quantry.files.contents import ADVICE, ONNX, identify, identify_file, refuse_mistake
from quantry.files.folders import ModelFolder, is_folder
from quantry.files.outline import Outline, read_outline
from quantry.files.tars import check_tar, is_tar
from quantry.files.wire import WireError
from quantry.files.wording import brief, listed, quoted

# About one file of raw weights in 30,000 starts like a model by chance (1/256 * 63/256 * 8/256).
# More than this many in one zip are real models.
_MOST_CANDIDATES = 6
# ONNX Runtime takes the offset of a tensor at this location for an address in its own memory.
_MEMORY_LOCATION = "_ORT_MEM_ADDR_"


@dataclass(frozen=True)
class ModelInfo:
    """What an upload's check learns about a model."""

    nodes: int
    data_files: list[str]
    """The locations of external data, as the model spells them."""


@dataclass(frozen=True)
class ModelFiles:
    """The files that make up one model."""

    model: Member
    data: dict[str, Member]
    """The files of external data, by the locations that the model gives."""
    nodes: int


def inspect_model(path: Path, *, siblings: bool) -> ModelInfo:
    """Check a model in bounded memory. With `siblings`, its data files may lie beside it."""
    if is_tar(path):
        check_tar(path, "model")
        return ModelInfo(0, [])
    if is_folder(path):
        with reporting_damage("model"):
            parts = _parts(ModelFolder.of(path))
        return ModelInfo(sum(one.nodes for one in parts), [n for one in parts for n in one.data])
    with open_model(path, siblings=siblings) as files:
        return ModelInfo(files.nodes, list(files.data))


def _parts(folder: ModelFolder) -> list[ModelFiles]:
    parts = []
    for name in folder.layout.parts.values():
        model, home = folder.files[name], posixpath.dirname(name)
        if not (looks_right := identify(model.head()) == ONNX):
            refuse_mistake(model.head(), "model", f"{quoted(name)} in the folder")
        outline = _outline(model, looks_right)
        paths = {each: posixpath.join(home, _contained(each)) for each in outline.data_files}
        found = {location: folder.files.get(path) for location, path in paths.items()}
        parts.append(ModelFiles(model, _data_files(outline, found, "in the folder"), outline.nodes))
    return parts


@contextmanager
def open_model(path: Path, *, siblings: bool) -> Iterator[ModelFiles]:
    """Find and check a model's files.

    Damage that is met while they are read inside the block is reported as bad input too.
    """
    content = identify_file(path, "model")
    if content == TAR.name:
        message = "The model is a tar, which this kind of job does not take. Send the .onnx file."
        raise InputError("unsupported_format", message)
    if content in FILE_TYPES and content != ZIP.name:
        raise InputError(
            "not_a_model",
            f"The model file is {FILE_TYPES[content].description}, not an ONNX model. "
            "If it holds samples, send it as the dataset.",
        )
    with reporting_damage("model"):
        yield _zipped(path) if content == ZIP.name else _bare(path, content == ONNX, siblings)


def _bare(path: Path, looks_right: bool, siblings: bool) -> ModelFiles:
    model = Member.of_file(path, path.name)
    outline = _outline(model, looks_right)
    if outline.data_files and not siblings:
        raise InputError(
            "missing_external_data",
            "The model keeps its weights in other files: "
            f"{listed(map(_contained, sorted(outline.data_files)))}. Send one zip of "
            "the model and those files, made with `python -m zipfile -c model.zip FILES`.",
        )
    found = {location: _beside(path, _contained(location)) for location in outline.data_files}
    return ModelFiles(model, _data_files(outline, found, "beside it"), outline.nodes)


def _zipped(path: Path) -> ModelFiles:
    model, outline = _only_model(path)
    folder = posixpath.dirname(model.name)
    spellings: dict[bytes, list[str]] = {}
    for location in outline.data_files:
        name = posixpath.normpath(posixpath.join(folder, _contained(location)))
        spellings.setdefault(name.encode(), []).append(location)
    found = {
        location: member
        for member in (scan(path, "model") if spellings else ())
        for location in spellings.get(posixpath.normpath(member.name).encode(), ())
    }
    return ModelFiles(model, _data_files(outline, found, "in the zip"), outline.nodes)


def _outline(model: Member, looks_right: bool) -> Outline:
    if looks_right:
        limits.enforce(
            model.size,
            limits.MODEL_FILE_BYTES,
            "The ONNX file has {} bytes",
            "Save it with external data: `onnx.save(model, path, save_as_external_data=True)`.",
        )
    try:
        with model.open() as stream:
            return read_outline(stream, model.size)
    except WireError as error:
        if looks_right:
            raise damaged_model(error) from error
        message = f"The model file is not an ONNX model or a zip of one. {ADVICE['model']}"
        raise InputError("not_a_model", message) from error


def damaged_model(cause: Exception | str) -> InputError:
    """The error for a model that cannot be parsed."""
    return InputError(
        "damaged_file",
        f"The ONNX model is cut short or damaged: {brief(cause)}. Export or download it again.",
    )


def _only_model(path: Path) -> tuple[Member, Outline]:
    candidates, mistaken = [], None
    for member in scan(path, "model"):
        if identify(member.head()) == ONNX:
            candidates.append(member)
        elif not mistaken and member.name.lower().endswith(".onnx"):
            mistaken = member
        if len(candidates) > _MOST_CANDIDATES:
            raise _several_models(candidates)
    models, faults = [], []
    for member in candidates:
        try:
            models.append((member, _outline(member, looks_right=True)))
        except InputError as fault:
            faults.append(InputError(fault.code, fault.message))  # without what the walk held
        if len(models) > 1:
            raise _several_models(candidates)
    if models:
        return models[0]
    if faults:
        raise faults[0]
    if mistaken:
        refuse_mistake(mistaken.head(), "model", f"{quoted(mistaken.name)} in the zip")
    raise InputError(
        "not_a_model",
        f"The model file is a zip or npz with no ONNX model in it. It holds "
        f"{listed(member.name for member in scan(path, 'model'))}. If those are samples, send it "
        "as the dataset; otherwise zip the .onnx file together with its external data.",
    )


def _several_models(members: list[Member]) -> InputError:
    names = listed(member.name for member in members)
    return InputError(
        "several_models", f"The zip holds several models: {names}. Send one at a time."
    )


def _data_files(
    outline: Outline, found: Mapping[str, Member | None], where: str
) -> dict[str, Member]:
    locations = sorted(outline.data_files)
    files = {location: member for location in locations if (member := found.get(location))}
    if missing := [location for location in locations if location not in files]:
        raise InputError(
            "missing_external_data",
            f"The model's external data is not {where}: {listed(missing)}. "
            "Put each file at that path, counted from the model's folder.",
        )
    for location, member in files.items():
        if member.size < outline.data_files[location]:
            refuse_mistake(member.head(), "model", f"The external data file {quoted(location)}")
            raise short_data_file(location, member.size, outline.data_files[location])
    return files


def short_data_file(location: str, size: int, needed: int) -> InputError:
    """The error for a file of external data that is shorter than the model needs."""
    return InputError(
        "damaged_file",
        f"The external data file {quoted(location)} has {size:,} bytes, and the model needs "
        f"{needed:,}. It is cut short or belongs to another model: copy it again.",
    )


def _contained(location: str) -> str:
    """The location as a plain relative path, provided that it stays in the model's folder."""
    path = PureWindowsPath(location)  # knows both separators, and drives
    special = "\0" in location or _MEMORY_LOCATION in location
    if special or path.anchor or ".." in path.parts or not path.parts:
        raise _outside(location)
    return path.as_posix()


def _outside(location: str) -> InputError:
    return InputError(
        "unsafe_external_data",
        f"The model's external data at {quoted(location)} lies outside the model's folder. "
        "Save the model with its data files beside it.",
    )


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
