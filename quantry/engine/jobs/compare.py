"""The `compare` job: the same report for a model that any tool has quantized."""

from collections.abc import Sequence

from quantry.engine.evaluation.device_runner import device_runners
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.evaluation.verify import SavedModel, verify
from quantry.engine.graph.layers import find_layers
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.packed.matching import find_packed
from quantry.engine.passes.prepare import prepare
from quantry.engine.report.build import Origin, build_report
from quantry.engine.report.unexercised import unexercised
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.report import Report


def compare(job: JobInputs, devices: Sequence[str], candidate: LoadedModel) -> Report:
    """Verify the candidate against the job's float model."""
    ours, theirs = (
        sorted(str(value.name) for value in one.model.graph.inputs if not value.is_initializer())
        for one in (job.upload, candidate)
    )
    if ours != theirs:
        raise InputError(
            "inputs_differ",
            f"The float model takes {ours}, but the other takes {theirs}. To be compared, they "
            "need the same inputs.",
        )
    judge, samples = job.judge(job.splits.verdict), job.splits.verdict
    job.context.stage("verify", 0.1, 1)
    packed = bool(find_packed(candidate.model.graph))
    runners = device_runners(devices, job.target, job.baseline, packed)
    saved = SavedModel(candidate.model, candidate.path, candidate.bytes)
    try:
        verified = verify(saved, runners, judge, samples[0].feed, job.context)
    except RuntimeRefusal as refusal:
        raise InputError(
            "candidate_refused", f"The device cannot run the other model: {refusal.message}"
        ) from refusal
    recipe = job.recipe.model_copy(update={"budget": job.budget})
    return build_report(job, verified, Origin(recipe, caveats=_unexercised(job)))


def _unexercised(job: JobInputs) -> list[str]:
    """The float model shows which branches run, whatever operators the other tool has used."""
    model = job.upload.model
    if any(model.graph.subgraphs()):
        model = prepare(model, [job.splits.verdict[0].feed], job.context)
    return unexercised(job, model, [name for one in find_layers(model) for name in one.nodes])
