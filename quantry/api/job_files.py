"""The files that a job reads and writes, and the check that it writes over none that it reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from quantry.api.destinations import check_destinations, check_folder_destination
from quantry.schemas.job import UPLOAD_FIELDS
from quantry.schemas.task import Task, dump_of, external_data_of


def model_files(output: Path, *, dump: bool) -> list[Path]:
    """List every file that `quantize` may write for one output path."""
    if output.is_dir():
        return [output]
    model = output.resolve()
    return [output, external_data_of(model), *([dump_of(model)] if dump else [])]


def check_outputs(task: Task, reports: list[Path], inputs: Sequence[Path]) -> None:
    """Refuse, before the work begins, a path that cannot be written or that is an input."""
    from quantry.api.folder_results import check_shape
    from quantry.files.folders import may_be_folder

    outputs = _outputs(task)
    if task.kind == "quantize" and task.model and task.output and may_be_folder(task.model):
        check_shape(task.model, task.output)
        check_folder_destination(task.output, inputs)
        outputs = [path for path in outputs if not path.is_dir()]
    check_destinations(outputs + reports, inputs)


def _outputs(task: Task) -> list[Path]:
    if task.output and task.kind == "quantize":
        return model_files(task.output, dump=bool(task.recipe.dump))
    return [task.output] if task.output else []


def weight_files(paths: Mapping[str, Path]) -> list[Path]:
    """List the external data files of the models among a job's inputs."""
    from quantry.files.bundles import external_files

    models = (path for field, path in paths.items() if UPLOAD_FIELDS[field] == "model")
    return [file for model in models for file in external_files(model).values()]
