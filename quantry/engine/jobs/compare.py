"""The same report for a model that any tool has quantized."""

from collections.abc import Sequence

from quantry.engine.evaluation.device_runner import device_runners
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.jobs.verify import Finished, conclude
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.packed.matching import find_packed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.report import Report


def compare(intake: JobInputs, devices: Sequence[str], candidate: LoadedModel) -> Report:
    ours, theirs = (
        sorted(str(value.name) for value in one.model.graph.inputs if not value.is_initializer())
        for one in (intake.upload, candidate)
    )
    if ours != theirs:
        raise InputError(
            "inputs_differ",
            f"The float model takes {ours}, but the other takes {theirs}. To be compared, they "
            "need the same inputs.",
        )
    judge = intake.judge(intake.splits.verdict)
    intake.context.stage("verify", 0.1, 1)
    try:
        finished = Finished(candidate.model, candidate.path, candidate.bytes)
        beds = device_runners(intake, devices, packed=bool(find_packed(candidate.model.graph)))
        report = conclude(intake, beds, judge, finished)
    except RuntimeRefusal as refusal:
        raise InputError(
            "candidate_refused", f"The device cannot run the other model: {refusal.message}"
        ) from refusal
    report.recipe = intake.recipe.model_copy(update={"budget": intake.budget})
    return report
