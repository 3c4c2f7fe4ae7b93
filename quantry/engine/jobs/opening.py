"""Opening a job's model and data, and telling whether it is judged on a task or on tensors.

A request that an earlier release took is judged as it was then, on tensors, and gets one file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from quantry.engine.context import Context
from quantry.engine.data.formats.json_samples import holds_words
from quantry.engine.data.reader import open_samples
from quantry.engine.data.samples import Samples
from quantry.engine.data.source import Processing
from quantry.engine.data.split import NO_SAMPLES
from quantry.engine.loops.streams import plain_states
from quantry.engine.model_io.load import LoadedModel, load_model
from quantry.engine.tasks.interface import Task, TaskSetup
from quantry.engine.tasks.recognition import asks_for_a_task, recognise
from quantry.errors import InputError
from quantry.files.configs import Configs
from quantry.files.datasets import inspect_dataset
from quantry.files.folders import ModelFolder, is_folder, may_be_folder
from quantry.files.layouts import Role
from quantry.files.tars import untarred
from quantry.schemas.admission import needs_labels
from quantry.schemas.recipe import Recipe


@dataclass(frozen=True)
class Upload:
    """A job's float model, with its task if it is judged on one."""

    models: Mapping[Role, LoadedModel]
    folder: ModelFolder | None
    task: Task | None
    recipe: Recipe
    context: Context
    streams: bool = False
    """The data lacks the model's states, so the model is run over it step by step."""

    @property
    def first(self) -> LoadedModel:
        """The part that takes the samples."""
        return next(iter(self.models.values()))

    def require_one_run(self, what: str) -> None:
        """Refuse `what` for a task that runs a loop."""
        if self.task and self.task.loops:
            raise InputError(
                "task_mismatch",
                f"{what} needs a model that runs once on each sample, and the task "
                f"{self.task.row.name} runs a loop. Give one .onnx file and its own inputs, which "
                "`quantry record` can capture.",
            )

    def samples(self, path: Path | None) -> Samples:
        """Open a dataset as the samples of the task, or else of the model."""
        if path is None:
            return NO_SAMPLES
        return (
            self.task.read(path)
            if self.task
            else _tensors(path, self.first, self.recipe, self.context)
        )


def open_upload(
    path: Path, data: Sequence[Path], recipe: Recipe, context: Context, as_folder: bool = False
) -> Upload:
    """Load the model's parts, and recognise its task. None of `data` may be a tar."""
    wanted, folder = asks_for_a_task(recipe), None
    if as_folder or is_folder(path) or (may_be_folder(path) and (wanted or _is_raw(data, recipe))):
        folder = open_folder(path, context)
    models = load_parts(folder, context) if folder else _alone(path, context)
    first = next(iter(models.values()))
    streams = len(models) == 1 and _lacks_its_states(first, data, recipe, context)
    return upload_of(models, folder, recipe, context, streams)


def upload_of(
    models: Mapping[Role, LoadedModel],
    folder: ModelFolder | None,
    recipe: Recipe,
    context: Context,
    streams: bool,
) -> Upload:
    """Recognise the task of parts that are loaded."""
    task = None
    if folder or asks_for_a_task(recipe) or streams:
        task = recognise(TaskSetup(models, Configs(folder), recipe, context), streams)
    return Upload(models, folder, task, recipe, context, streams)


def open_candidate(path: Path, upload: Upload) -> list[LoadedModel]:
    """Load another tool's model, with a part for each of the upload's."""
    context = upload.context
    models = (
        load_parts(open_folder(path, context), context)
        if is_folder(path)
        else _alone(path, context)
    )
    if list(models) != list(upload.models) and len(models) + len(upload.models) > 2:
        raise InputError(
            "parts_differ",
            f"The float model has the parts {list(upload.models)}, but the other has "
            f"{list(models)}. Give two folders with the same ONNX files.",
        )
    return list(models.values())


def open_folder(path: Path, context: Context) -> ModelFolder:
    """A model's folder, zip or tar, with its files on disk."""
    return ModelFolder.of(untarred(path, "model", context.scratch)).on_disk(context.scratch)


def load_parts(folder: ModelFolder, context: Context) -> dict[Role, LoadedModel]:
    """Load the files that the folder's task runs."""
    parts = folder.layout.parts
    return {role: load_model(folder.files[name].file, context) for role, name in parts.items()}


def _alone(path: Path, context: Context) -> dict[Role, LoadedModel]:
    return {"model": load_model(path, context)}


def _tensors(path: Path, model: LoadedModel, recipe: Recipe, context: Context) -> Samples:
    processing = Processing(
        columns=recipe.columns, needs_labels=needs_labels(recipe), model_file=model.path
    )
    return open_samples(path, model.model, recipe.inputs, context, processing)


def _is_raw(data: Sequence[Path], recipe: Recipe) -> bool:
    """Whether the data can only be prepared with the help of a model's folder."""
    raw = {"text", "parquet", "audio"}
    raw |= set() if any(rule.image for rule in recipe.inputs) else {"images"}
    formats = {path: inspect_dataset(path).format for path in data}
    return any(
        name in raw or (name == "json" and holds_words(path)) for path, name in formats.items()
    )


def _lacks_its_states(
    model: LoadedModel, data: Sequence[Path], recipe: Recipe, context: Context
) -> bool:
    if recipe.states is not None or not data or not plain_states(model.model):
        return False
    if _is_raw(data[:1], recipe):
        return True
    try:
        _tensors(data[0], model, recipe, Context(context.scratch))
    except InputError as error:
        return error.code == "missing_inputs"
    return False
