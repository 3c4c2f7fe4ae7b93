"""The entry points of the jobs that run samples, from files to a report.

Each imports its own flow when it is called, so that a profile does not wait for all of them.
"""

from collections.abc import Sequence
from pathlib import Path

from quantry.catalog.targets import TARGETS
from quantry.engine.accuracy.float_model import blaming_bad_input
from quantry.engine.calibration.observe import observe, quantizable_tensors
from quantry.engine.calibration.saved import load_profile, save_profile
from quantry.engine.context import Context, Progress, quietly
from quantry.engine.data.reader import open_samples
from quantry.engine.data.samples import Samples, Seen
from quantry.engine.data.split import NO_SAMPLES, Splits, split_samples
from quantry.engine.jobs.scope import job
from quantry.engine.model_io.load import LoadedModel, load_model
from quantry.engine.passes.prepare import prepare
from quantry.errors import InputError
from quantry.schemas.admission import admit, has_budget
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
    recipe: Recipe,
    devices: Sequence[str] = (),
    progress: Progress = quietly,
) -> Report:
    """Quantize a model to `output`, with any external data beside it as OUTPUT.data."""
    from quantry.engine.evaluation.device_runner import choose_devices
    from quantry.engine.evaluation.float_baseline import FloatBaseline
    from quantry.engine.evaluation.job_inputs import JobInputs
    from quantry.engine.jobs.quantize import quantize

    admit(recipe, has_data=bool(data), has_evaluation=bool(evaluation), has_profile=bool(profile))
    devices = choose_devices(devices, TARGETS[recipe.target])
    with job(progress, devices) as context:
        upload = load_model(model, context)
        given, profiled = load_profile(profile, upload.fingerprint) if profile else (None, Seen())
        samples, unseen = (_samples(path, upload, recipe, context) for path in (data, evaluation))
        searching = recipe.scheme == "auto"
        splits = split_samples(samples, unseen, profiled, searching, recipe.samples, context)
        if has_budget(recipe) and not splits.verdict:
            raise InputError(
                "budget_needs_data",
                "The budget cannot be checked: no sample is left that calibration has not seen. "
                "Give more samples or an evaluation set, or leave the budget out.",
            )
        first = (samples or unseen)[0].feed if samples or unseen else None
        baseline = FloatBaseline(upload, recipe, first, context)
        inputs = JobInputs(upload, splits, recipe, baseline, context)
        with blaming_bad_input(upload.path, splits.calibration):
            return quantize(inputs, devices, given, output, dump)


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
        upload = load_model(model, context)
        samples = _samples(data, upload, recipe, context)
        samples = samples.first(recipe.samples.calibration or len(samples))
        context.stage("prepare", 0.03, 0.1)
        prepared = prepare(upload.model, [sample.feed for sample in samples.first(2)], context)
        names, advance = quantizable_tensors(prepared), context.stage("profile", 0.1, 1)
        with blaming_bad_input(upload.path, samples):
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
    from quantry.engine.evaluation.float_baseline import FloatBaseline
    from quantry.engine.evaluation.job_inputs import JobInputs
    from quantry.engine.jobs.compare import compare

    devices = choose_devices(devices, TARGETS[recipe.target])
    with job(progress, devices) as context:
        upload, other = load_model(model, context), load_model(candidate, context)
        samples = _samples(data, upload, recipe, context)
        verdict = samples.counted_once().first(recipe.samples.verdict or len(samples))
        splits = Splits(NO_SAMPLES, NO_SAMPLES, verdict)
        baseline = FloatBaseline(upload, recipe, samples[0].feed, context)
        return compare(JobInputs(upload, splits, recipe, baseline, context), devices, other)


def _samples(path: Path | None, upload: LoadedModel, recipe: Recipe, context: Context) -> Samples:
    return open_samples(path, upload.model, recipe.inputs, context) if path else NO_SAMPLES
