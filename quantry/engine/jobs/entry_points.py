"""The entry points of the jobs that run samples, from files to a report.

Each imports its own flow when it is called, so that a profile does not wait for all of them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from quantry.engine.accuracy.float_model import blaming_bad_input, open_reference
from quantry.engine.calibration.observe import observe, quantizable_tensors
from quantry.engine.calibration.saved import load_profile, save_profile
from quantry.engine.context import Context, Progress, quietly
from quantry.engine.data.samples import Sample, Seen
from quantry.engine.data.split import NO_SAMPLES, Splits, split_samples
from quantry.engine.jobs.opening import Upload, open_candidate, open_upload
from quantry.engine.jobs.saved_work import checkpoints_of
from quantry.engine.jobs.scope import job
from quantry.engine.passes.prepare import prepare
from quantry.engine.tasks.parts import warn_of_leftovers
from quantry.errors import InputError
from quantry.files.tars import untarred
from quantry.schemas.admission import admit, has_budget
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report, SampleCounts

if TYPE_CHECKING:
    from quantry.engine.evaluation.application import Application


def quantize(
    model: Path,
    output: Path,
    *,
    data: Path | None = None,
    evaluation: Path | None = None,
    profile: Path | None = None,
    dump: Path | None = None,
    checkpoints: Path | None = None,
    recipe: Recipe,
    devices: Sequence[str] = (),
    progress: Progress = quietly,
) -> Report:
    """Quantize a model to the file `output`, or a model's folder to the folder `output`.

    The external data of a file goes beside it, as OUTPUT.data. The job saves its work in the folder
    `checkpoints`, and takes up what it finds there.
    """
    from quantry.engine.evaluation.device_runner import choose_devices
    from quantry.engine.jobs.fitting import for_agents, with_fixed_shapes
    from quantry.engine.jobs.quantize import quantize
    from quantry.engine.jobs.result_files import ResultFiles
    from quantry.engine.jobs.room import require_room

    check = partial(
        admit, has_data=bool(data), has_evaluation=bool(evaluation), has_profile=bool(profile)
    )
    check(recipe)
    devices = choose_devices(devices, recipe.target_row)
    with job(progress, devices) as context:
        check(recipe := for_agents(recipe, devices))
        data, evaluation = (path and _unpacked(path, context) for path in (data, evaluation))
        datasets = [*filter(None, (data, evaluation))]
        upload = with_fixed_shapes(open_upload(model, datasets, recipe, context), datasets)
        require_room([part.model for part in upload.models.values()], recipe, context.scratch)
        context.checkpoints = checkpoints_of(upload, profile, devices, checkpoints)
        if profile or recipe.dump:
            _require_one_run(upload, "A profile" if profile else "`dump`")
        fingerprint = upload.first.fingerprint
        given, profiled = load_profile(profile, fingerprint) if profile else (None, Seen())
        samples, unseen = upload.samples(data), upload.samples(evaluation)
        limits = upload.task.sample_limits if upload.task else recipe.samples
        splits = split_samples(samples, unseen, profiled, recipe.scheme == "auto", limits, context)
        if has_budget(recipe) and not splits.verdict:
            raise InputError(
                "budget_needs_data",
                "The budget cannot be checked: no sample is left that calibration has not seen. "
                "Give more samples or an evaluation set, or leave the budget out.",
            )
        if upload.task:
            warn_of_leftovers(upload.task.setup)
        application = _application(
            upload, splits, (samples or unseen)[0] if samples or unseen else None
        )
        first = application.parts[0]
        with blaming_bad_input(lambda: first.baseline.session, first.splits.calibration):
            return quantize(application, devices, given, ResultFiles(output, upload.folder), dump)


def profile(
    model: Path,
    output: Path,
    *,
    data: Path,
    recipe: Recipe,
    devices: Sequence[str] = (),
    progress: Progress = quietly,
) -> ProfileReport:
    """Save the ranges and histograms of a model's tensors to `output`."""
    with job(progress, devices) as context:
        data = _unpacked(data, context)
        opened = open_upload(model, [data], recipe, context)
        _require_one_run(opened, "A profile")
        upload, samples = opened.first, opened.samples(data)
        samples = samples.first(recipe.samples.calibration or len(samples))
        context.stage("prepare", 0.03, 0.1)
        prepared = prepare(upload.model, [sample.feed for sample in samples.first(2)], context)
        names, advance = quantizable_tensors(prepared), context.stage("profile", 0.1, 1)
        reference = partial(open_reference, upload.model, upload.path, context.scratch)
        with blaming_bad_input(reference, samples):
            found = observe(prepared, names, samples, context, advance)
        save_profile(found, upload.fingerprint, samples.seen(), output)
        return ProfileReport(
            summary=f"Ranges and histograms of {len(found)} tensors on {len(samples)} samples.",
            fingerprint=upload.fingerprint,
            tensors=len(found),
            samples=SampleCounts(calibration=len(samples)),
            warnings=context.warnings,
        )


def compare(
    model: Path,
    candidate: Path,
    *,
    data: Path,
    recipe: Recipe,
    devices: Sequence[str] = (),
    progress: Progress = quietly,
) -> Report:
    """Judge another tool's model. Every sample counts, so that tool must not have seen any."""
    from quantry.engine.evaluation.device_runner import choose_devices
    from quantry.engine.jobs.compare import compare

    devices = choose_devices(devices, recipe.target_row)
    with job(progress, devices) as context:
        data = _unpacked(data, context)
        upload = open_upload(model, [data], recipe, context)
        other, samples = open_candidate(candidate, upload), upload.samples(data)
        most = (upload.task.sample_limits if upload.task else recipe.samples).verdict
        splits = Splits(NO_SAMPLES, NO_SAMPLES, samples.counted_once().first(most or len(samples)))
        return compare(_application(upload, splits, samples[0]), devices, other)


def _unpacked(data: Path, context: Context) -> Path:
    return untarred(data.absolute(), "dataset", context.scratch)


def _application(upload: Upload, splits: Splits, first: Sample | None) -> "Application":
    """`first` is the first sample in the user's own order, on which latency is measured."""
    from quantry.engine.evaluation.application import Application
    from quantry.engine.evaluation.float_baseline import FloatBaseline
    from quantry.engine.evaluation.job_inputs import JobInputs
    from quantry.engine.tasks.application import TaskApplication

    if upload.task:
        return TaskApplication(upload.task, splits, first)
    recipe, context = upload.recipe, upload.context
    baseline = FloatBaseline(upload.first, recipe, first.feed if first else None, context)
    inputs = JobInputs(upload.first, splits, recipe, baseline, context)
    return Application([inputs], splits, recipe, inputs.budget)


def _require_one_run(upload: Upload, what: str) -> None:
    if upload.task and upload.task.loops:
        raise InputError(
            "task_mismatch",
            f"{what} needs a model that runs once on each sample, and the task "
            f"{upload.task.row.name} runs a loop. Give one .onnx file and its own inputs, which "
            "`quantry record` can capture.",
        )
