"""The first steps of a job, which find what a model is and whether the samples fit it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx_ir as ir

from quantry.engine.accuracy.fixes import limits_of
from quantry.engine.context import Context, quietly
from quantry.engine.data.casts import type_name
from quantry.engine.data.media import media_of, shortened
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.signature import declared_dims, model_inputs
from quantry.engine.data.split import NO_SAMPLES, Splits
from quantry.engine.jobs.fitting import with_fixed_shapes
from quantry.engine.jobs.opening import Upload, open_upload
from quantry.engine.jobs.scope import job
from quantry.engine.jobs.setting_up import application_of, divide
from quantry.engine.tasks.parts import describe_parts
from quantry.engine.tasks.wanted_data import wanted_data
from quantry.errors import InputError
from quantry.files.folders import may_be_folder
from quantry.files.tars import untarred
from quantry.schemas.inspection import Inspection, Preview, TensorDescription
from quantry.schemas.job import JobError
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import SampleCounts
from quantry.schemas.task import Task

# These are judgements: what one screen shows, and enough samples to tell classes from amounts.
_PREVIEWS, _SHOWN_TOKENS, _SHOWN_VALUES = 4, 48, 6
_TRIED_SAMPLES = 32
_ANY_MODELS_KEYS = ["sqnr_db", "agreement"]


def inspect(task: Task) -> Inspection:
    """Describe the task's model and samples. What would fail a job becomes the `problem`."""
    assert task.model
    found = Inspection()
    with job(quietly) as context:
        try:
            _inspect(task.model, task, found, context)
        except InputError as error:
            found.problem = JobError.of(error)
        found.warnings = context.warnings
    return found


def _inspect(model: Path, task: Task, found: Inspection, context: Context) -> None:
    """Fill in `found` step by step, so that it keeps what was learnt before an error."""
    paths = [
        path and untarred(path, "dataset", context.scratch)
        for path in (task.dataset, task.evaluation)
    ]
    datasets = [*filter(None, paths)]
    as_folder = not datasets and may_be_folder(model)
    try:
        upload = open_upload(model, datasets, task.recipe, context, as_folder)
    except InputError:
        _describe(open_upload(model, [], Recipe(), context, may_be_folder(model)), found)
        raise
    _describe(upload, found)
    if not datasets:
        return
    upload = with_fixed_shapes(upload, datasets)
    samples, unseen = map(upload.samples, paths)
    shown = samples or unseen
    found.sample_count = len(shown)
    found.previews = [_preview(one, upload) for one in shown.first(_PREVIEWS)]
    splits, _ = divide(upload, samples, unseen, task.profile)
    found.samples = SampleCounts(**{use: own.row_count for use, own in vars(splits).items()})
    _run_float_model(upload, splits.verdict or shown)


def _describe(upload: Upload, found: Inspection) -> None:
    task, first, last = upload.task, upload.first.model, [*upload.models.values()][-1].model
    inputs = task.inputs if task else model_inputs(first, ())
    found.inputs = _declared(one for one in first.graph.inputs if not one.is_initializer())
    found.outputs = _declared(last.graph.outputs)
    found.data = wanted_data(inputs.values(), task).sentences
    found.budget_keys = _ANY_MODELS_KEYS
    found.default_budget = limits_of(upload.recipe.usual_budget)
    if task:
        found.task, found.recognised = task.row.name, task.remarks
        found.parts = describe_parts(task.setup, None)
        found.default_budget = limits_of(task.budget.default)
        keys = *task.row.metrics, *task.row.output_metrics, *found.default_budget
        found.budget_keys = [*dict.fromkeys(keys)]


def _declared(values: Iterable[ir.Value]) -> list[TensorDescription]:
    def type_of(value: ir.Value) -> str:
        is_tensor = isinstance(value.type, ir.TensorType) and value.dtype
        return type_name(value.dtype.numpy()) if is_tensor and value.dtype else "other"

    return [
        TensorDescription(name=str(one.name), type=type_of(one), shape=_listed(declared_dims(one)))
        for one in values
    ]


def _listed(dims: Sequence[int | str | None] | None) -> list[int | str | None] | None:
    return None if dims is None else list(dims)


def _preview(sample: Sample, upload: Upload) -> Preview:
    caption, feed = sample.caption(), {name: one for name, one in sample.feed.items() if one.size}
    tokenizer, tokens = upload.task and upload.task.tokenizer, []
    if tokenizer and "input_ids" in feed:
        ids = feed["input_ids"].ravel()[:_SHOWN_TOKENS].tolist()
        tokens = [tokenizer.decode([int(one)], special=True) for one in ids]
    first = [one for array in [*feed.values()][:1] for one in array.flat[:_SHOWN_VALUES].tolist()]
    return Preview(
        sample=shortened(caption.shown),
        label=caption.label and shortened(caption.label),
        tokens=tokens,
        tensors=[
            TensorDescription(name=name, type=type_name(array.dtype), shape=list(array.shape))
            for name, array in feed.items()
        ],
        values=[f"{one:.4g}" if isinstance(one, float) else shortened(str(one)) for one in first],
        **media_of(caption),
    )


def _run_float_model(upload: Upload, samples: Samples) -> None:
    """That shows whether the model takes the samples, and whether the budget suits its outputs."""
    nothing = Splits(NO_SAMPLES, NO_SAMPLES, NO_SAMPLES)
    application = application_of(upload, nothing, samples[0])
    if not (upload.task and upload.task.loops):
        application.judge(samples.first(_TRIED_SAMPLES))
