"""Giving a quantized folder the shape that its destination's name asks for."""

import shutil
from pathlib import Path

from quantry.errors import InputError
from quantry.files.bundles import external_files, rename_data, zip_folder
from quantry.files.folders import ModelFolder, is_folder
from quantry.files.tars import is_tar
from quantry.schemas.task import external_data_of


def check_shape(model: Path, output: Path) -> None:
    """Refuse, before the work begins, an output that a model's folder cannot become."""
    if output.suffix == ".onnx" and not output.is_dir():
        if is_folder(model) and not is_tar(model) and len(ModelFolder.of(model).layout.parts) > 1:
            raise _several_parts(output)
    elif output.suffix != ".zip" and is_folder(model) and output.is_file():
        message = f"Cannot write {output}: the result is a folder, and that is a file."
        raise InputError("bad_output_path", f"{message} Choose another name.")


def reshape(draft: Path) -> None:
    """Turn a folder that is named as a zip into one, and one named as a model into that model."""
    if not draft.is_dir() or draft.suffix not in (".zip", ".onnx"):
        return
    folder = draft.rename(draft.with_name(f"{draft.name}.folder"))
    if draft.suffix == ".zip":
        zip_folder(folder, draft)
    else:
        _take_model(folder, draft)
    shutil.rmtree(folder)


def _take_model(folder: Path, output: Path) -> None:
    (name, *others) = ModelFolder.of(folder).layout.parts.values()
    if others:
        raise _several_parts(output)
    data = list(external_files(folder / name).values())
    (folder / name).replace(output)
    for file in data:  # a job writes at most one
        file.replace(external_data_of(output))
        rename_data(output, external_data_of(output).name)


def _several_parts(output: Path) -> InputError:
    message = f"Cannot write {output}: the model has several parts. Give the name of a folder."
    return InputError("bad_output_path", message)
