"""The same report for a model that any tool has quantized."""

from collections.abc import Sequence

from quantry.engine.bitserial.matching import find_packed
from quantry.engine.conclude import Finished, conclude
from quantry.engine.devices.interface import RuntimeRefusal
from quantry.engine.graph.load import LoadedModel
from quantry.engine.intake import Intake
from quantry.engine.testbed import testbeds
from quantry.errors import InputError
from quantry.schemas.report import Report


def compare(intake: Intake, devices: Sequence[str], candidate: LoadedModel) -> Report:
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
        beds = testbeds(intake, devices, packed=bool(find_packed(candidate.model.graph)))
        report = conclude(intake, beds, judge, finished)
    except RuntimeRefusal as refusal:
        raise InputError(
            "candidate_refused", f"The device cannot run the other model: {refusal.message}"
        ) from refusal
    report.recipe = intake.recipe.model_copy(update={"budget": intake.budget})
    return report
