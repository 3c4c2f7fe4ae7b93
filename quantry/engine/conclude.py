"""Verifying the very file that the user gets, and putting the verdict into words."""

from pathlib import Path

import onnx_ir as ir

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.intake import Intake
from quantry.engine.verify.hardware import describe_cpu
from quantry.engine.verify.judge import Assessment, Judge
from quantry.engine.verify.target_rules import violations
from quantry.schemas.measurements import Latency, OutputMetrics, Size
from quantry.schemas.report import Kernels, Report, SampleCounts, TargetCheck, Verdict

_TIMING_SECONDS = 1.5
_NOTICEABLE = 1.05


def conclude(
    intake: Intake, judge: Judge | None, model: ir.Model, path: Path, size: int, objection: str = ""
) -> Report:
    """The parts that every report has. An `objection` fails a model that is within its budget."""
    context, splits = intake.context, intake.splits
    session = intake.open(path)
    assessment = judge.assess(session) if judge else None
    context.warnings += assessment.warnings if assessment else []
    latency = next(iter(intake.race([path], _TIMING_SECONDS, session)), None)
    if not intake.comparable:
        context.warn(
            "not_comparable",
            "The model has random operators, so two runs of even the float model differ and its "
            "accuracy cannot be compared. To verify it, export it with the noise as an input.",
        )
    if latency and latency.interval and latency.interval[1] * _NOTICEABLE < 1:
        context.warn(
            "slower_than_float", "The model runs slower than the float one on this device."
        )

    verdict: Verdict = "unverified"
    if assessment and (assessment.judged or assessment.misses):
        verdict = "passed" if assessment.passed and not objection else "failed"
    measured = Size(float_bytes=intake.upload.bytes, bytes=size, ratio=intake.upload.bytes / size)
    return Report(
        verdict=verdict,
        summary=f"{_gains(measured, latency)}, {_standing(intake, assessment)} {objection}".strip(),
        outputs=assessment.outputs if assessment else _unmeasured(session),
        size=measured,
        latency=latency,
        kernels=Kernels(),
        device=describe_cpu(),
        target=_check_target(intake, model),
        samples=SampleCounts(
            calibration=len(splits.calibration),
            search=len(splits.search),
            verdict=len(splits.verdict) if assessment else 0,
        ),
        recipe=intake.recipe,
    )


def _unmeasured(session: CpuSession) -> list[OutputMetrics]:
    return [OutputMetrics(name=name) for name in session.output_names]


def _check_target(intake: Intake, model: ir.Model) -> TargetCheck:
    name, broken = intake.target.name, violations(model, intake.target)
    if intake.simulated:
        intake.context.warn(
            "simulated",
            f"The model was not run on target {name}. Its accuracy was simulated in ONNX Runtime "
            "on this CPU, and it has no latency.",
        )
    if broken:
        intake.context.warn(
            "target_rules", f"Target {name} may not run it well. {' '.join(broken)}"
        )
    return TargetCheck(name=name, simulated=intake.simulated, violations=broken)


def _gains(size: Size, latency: Latency | None) -> str:
    if size.ratio >= _NOTICEABLE:
        said = f"{size.ratio:.1f} times smaller"
    else:
        said = (
            "No smaller" if size.ratio * _NOTICEABLE > 1 else f"{1 / size.ratio:.1f} times larger"
        )
    if latency is None:
        return said
    if latency.speedup >= _NOTICEABLE:
        return f"{said} and {latency.speedup:.1f} times as fast"
    if latency.speedup * _NOTICEABLE > 1:
        return f"{said} at float speed"
    return f"{said} and {1 / latency.speedup:.1f} times as slow"


def _standing(intake: Intake, assessment: Assessment | None) -> str:
    where = f" in a simulation of {intake.target.name}" if intake.simulated else ""
    if not intake.comparable:
        return "not comparable: the model has random operators."
    if assessment is None:
        return "unverified: there were no unseen samples to compare it on."
    if assessment.misses:
        more = len(assessment.misses) - 1
        return f"outside the budget{where}. {assessment.misses[0]}" + f" And {more} more." * bool(
            more
        )
    if not assessment.judged:
        return "unverified: the budget applies to none of its outputs."
    return f"within budget{where}."
