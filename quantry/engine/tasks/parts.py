"""What became of each ONNX file of a model's folder."""

from collections.abc import Sequence
from pathlib import Path

from quantry.engine.tasks.interface import TaskSetup
from quantry.files.bundles import external_files
from quantry.files.layouts import is_checkpoint_name
from quantry.files.wording import listed
from quantry.schemas.task_report import FolderPart


def describe_parts(setup: TaskSetup, results: Sequence[Path] | None) -> list[FolderPart]:
    """`results` has the quantized file of each part, once there are any."""
    if (folder := setup.configs.folder) is None:
        return []
    layout = folder.layout
    parts = [
        FolderPart(
            name=name,
            role=role,
            fate="The task runs it, and the verdict covers it.",
            float_bytes=setup.models[role].bytes,
            bytes=_size(results[index]) if results else None,
        )
        for index, (role, name) in enumerate(layout.parts.items())
    ]
    for name, part in layout.alternatives.items():
        parts.append(FolderPart(name=name, fate=f"It is another form of {part}, and is left out."))
    parts += [
        FolderPart(name=name, fate="The task does not run it, so it is copied as it is.")
        for name in layout.others
    ]
    return parts


def _size(model: Path) -> int:
    return sum(file.stat().st_size for file in (model, *external_files(model).values()))


def warn_of_leftovers(setup: TaskSetup) -> None:
    """Say which files of the upload a result lacks, and which it has only in float."""
    if (folder := setup.configs.folder) is None:
        return
    if left := folder.layout.alternatives:
        setup.context.warn(
            "files_left_out",
            f"Other forms of the same model are left out of the result: {listed(left)}. "
            "To quantize those instead, give a folder that holds only them.",
        )
    kept = [*folder.layout.others, *filter(is_checkpoint_name, folder.kept)]
    if kept:
        message = f"The result also has {listed(kept)}, which were copied and are not quantized."
        setup.context.warn("files_not_quantized", message)
