"""The `compare` job: the same report for a model that any tool has quantized."""

from collections.abc import Sequence

from quantry.engine.evaluation.application import Application, runners_by_device
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.evaluation.verify import SavedModel, verify
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.packed.matching import find_packed
from quantry.engine.passes.prepare import prepare
from quantry.engine.report.build import Origin, build_report
from quantry.engine.report.unexercised import unexercised
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.report import Report


def compare(
    application: Application, devices: Sequence[str], candidate: Sequence[LoadedModel]
) -> Report:
    """Verify the candidate, which has a model for each part, against the float model."""
    for job, other in zip(application.parts, candidate, strict=True):
        _check_inputs(job.upload, other)
    judge = application.judge(application.splits.verdict)
    application.context.stage("verify", 0.1, 1)
    packed = any(find_packed(part.model.graph) for part in candidate)
    runners = runners_by_device(application, devices, packed)
    saved = [SavedModel(part.model, part.path, part.bytes) for part in candidate]
    try:
        verified = verify(application, saved, runners, judge)
    except RuntimeRefusal as refusal:
        raise InputError(
            "candidate_refused", f"The device cannot run the other model: {refusal.message}"
        ) from refusal
    recipe = application.recipe.model_copy(update={"budget": application.budget})
    caveats = [sentence for job in application.parts for sentence in _unexercised(job)]
    return build_report(application, verified, Origin(recipe, caveats=caveats))


def _check_inputs(upload: LoadedModel, candidate: LoadedModel) -> None:
    ours, theirs = (
        sorted(str(value.name) for value in one.model.graph.inputs if not value.is_initializer())
        for one in (upload, candidate)
    )
    if ours != theirs:
        raise InputError(
            "inputs_differ",
            f"The float model takes {ours}, but the other takes {theirs}. To be compared, they "
            "need the same inputs.",
        )


def _unexercised(job: JobInputs) -> list[str]:
    """The float model shows which branches run, whatever operators the other tool has used."""
    model = job.upload.model
    if any(model.graph.subgraphs()):
        model = prepare(model, [job.splits.verdict[0].feed], job.context)
    return unexercised(job, model, [name for one in find_layers(model) for name in one.nodes])
