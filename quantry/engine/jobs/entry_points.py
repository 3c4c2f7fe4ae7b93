"""The entry points of the jobs that run samples, from files to a report.

Each imports its own flow when it is called, so that a profile does not wait for all of them.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from quantry.engine.accuracy.float_model import blaming_bad_input, open_reference
from quantry.engine.calibration.observe import observe, quantizable_tensors
from quantry.engine.calibration.saved import save_profile
from quantry.engine.context import Context, Progress, quietly
from quantry.engine.data.split import NO_SAMPLES, Splits
from quantry.engine.jobs.opening import open_candidate, open_upload
from quantry.engine.jobs.saved_work import checkpoints_of
from quantry.engine.jobs.scope import job
from quantry.engine.passes.prepare import prepare
from quantry.engine.tasks.parts import warn_of_leftovers
from quantry.files.tars import untarred
from quantry.schemas.admission import admit
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import ProfileReport, Report, SampleCounts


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
    from quantry.engine.jobs.setting_up import application_of, divide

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
        samples, unseen = upload.samples(data), upload.samples(evaluation)
        splits, given = divide(upload, samples, unseen, profile)
        if upload.task:
            warn_of_leftovers(upload.task.setup)
        application = application_of(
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
        opened.require_one_run("A profile")
        upload, samples = opened.first, opened.samples(data)
        if len(samples) > (most := recipe.samples.calibration or len(samples)):
            # The first of a file that is sorted by class would all be of a few classes.
            samples = samples.take(
                sorted(range(len(samples)), key=samples.digests.__getitem__)[:most]
            )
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
    from quantry.engine.jobs.setting_up import application_of

    devices = choose_devices(devices, recipe.target_row)
    with job(progress, devices) as context:
        data = _unpacked(data, context)
        upload = open_upload(model, [data], recipe, context)
        other, samples = open_candidate(candidate, upload), upload.samples(data)
        most = (upload.task.sample_limits if upload.task else recipe.samples).verdict
        splits = Splits(NO_SAMPLES, NO_SAMPLES, samples.counted_once().first(most or len(samples)))
        return compare(application_of(upload, splits, samples[0]), devices, other)


def _unpacked(data: Path, context: Context) -> Path:
    return untarred(data.absolute(), "dataset", context.scratch)
