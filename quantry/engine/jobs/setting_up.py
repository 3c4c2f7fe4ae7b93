"""From a job's opened model and samples to the application that it judges."""

from pathlib import Path

from quantry.engine.calibration.observe import Profile
from quantry.engine.calibration.saved import load_profile
from quantry.engine.data.samples import Sample, Samples, Seen
from quantry.engine.data.split import Splits, split_samples
from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.float_baseline import FloatBaseline
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.jobs.opening import Upload
from quantry.engine.tasks.application import TaskApplication
from quantry.errors import InputError
from quantry.schemas.admission import has_budget


def divide(
    upload: Upload, samples: Samples, unseen: Samples, profile: Path | None
) -> tuple[Splits, Profile | None]:
    """Read the profile, and split the samples as a `quantize` job does."""
    recipe, fingerprint = upload.recipe, upload.first.fingerprint
    if profile or recipe.dump:
        upload.require_one_run("A profile" if profile else "`dump`")
    given, profiled = load_profile(profile, fingerprint) if profile else (None, Seen())
    limits = upload.task.sample_limits if upload.task else recipe.samples
    searching = recipe.scheme == "auto"
    splits = split_samples(samples, unseen, profiled, searching, limits, upload.context)
    if has_budget(recipe) and not splits.verdict:
        raise InputError(
            "budget_needs_data",
            "The budget cannot be checked: no sample is left that calibration has not seen. "
            "Give more samples or an evaluation set, or leave the budget out.",
        )
    return splits, given


def application_of(upload: Upload, splits: Splits, first: Sample | None) -> Application:
    """`first` is the first sample in the user's own order, on which latency is measured."""
    if upload.task:
        return TaskApplication(upload.task, splits, first)
    recipe, context = upload.recipe, upload.context
    baseline = FloatBaseline(upload.first, recipe, first.feed if first else None, context)
    inputs = JobInputs(upload.first, splits, recipe, baseline, context)
    return Application([inputs], splits, recipe, inputs.budget)
