"""Verifying the very file that the user gets, and putting the verdict into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from quantry.engine.accuracy.judge import Judge
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.kernel_check.check import check_kernels
from quantry.engine.partitions.regions import integer_regions
from quantry.engine.report.summary import NOTICEABLE, summarise
from quantry.engine.target_checks.rules import violations
from quantry.engine.target_checks.saturation import saturating_layers
from quantry.errors import RuntimeRefusal
from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import OutputMetrics, Size
from quantry.schemas.report import Report, SampleCounts, TargetCheck, Verification

_TIMING_SECONDS = 1.2


@dataclass(frozen=True)
class Finished:
    """A quantized model, and its file."""

    model: ir.Model
    path: Path
    bytes: int


def conclude(
    intake: JobInputs,
    beds: Sequence[DeviceRunner],
    judge: Judge | None,
    finished: Finished,
    objection: str = "",
) -> Report:
    """The parts that every report has. An `objection` fails a model that is within its budget."""
    splits, float_bytes = intake.splits, intake.upload.bytes
    first = _verify(beds[0], judge, finished, timed=not beds[0].simulated)
    others = [_verify_further(bed, judge, finished) for bed in beds[1:]]
    faults = [f"On {one.device.name}: {one.faults[0]}" for one in others if one.faults]
    report = Report(
        verdict="failed" if faults or objection else first.verdict,
        summary="",
        outputs=first.outputs,
        size=Size(
            float_bytes=float_bytes, bytes=finished.bytes, ratio=float_bytes / finished.bytes
        ),
        latency=first.latency,
        kernels=first.kernels,
        device=first.device,
        verifications=others,
        target=TargetCheck(
            name=intake.target.name,
            simulated=beds[0].simulated,
            violations=violations(finished.model, intake.target),
        ),
        samples=SampleCounts(
            calibration=len(splits.calibration),
            search=len(splits.search),
            verdict=len(splits.verdict) if judge else 0,
        ),
        verdict_fingerprint=splits.verdict.fingerprint() if judge else None,
        regions=integer_regions(finished.model),
        recipe=intake.recipe,
    )
    report.summary = " ".join(
        filter(None, [summarise(report, first.faults, intake.comparable), *faults, objection])
    )
    _warn(intake, report, finished.model)
    return report


def _verify(
    bed: DeviceRunner, judge: Judge | None, finished: Finished, timed: bool
) -> Verification:
    intake, context = bed.intake, bed.intake.context
    session = bed.open(finished.path)
    found = Verification(
        device=bed.device.describe(),
        verdict="unverified",
        outputs=[OutputMetrics(name=name) for name in session.output_names],
        kernels=Kernels(),
    )
    if judge:
        assessment = judge.assess(session)
        found.outputs, found.faults = assessment.outputs, list(assessment.misses)
        found.verdict = "passed" if assessment.passed else "unverified"
        for notice in assessment.warnings:
            context.warn(notice.code, notice.message)
    if timed:
        found.latency = next(iter(bed.race([finished.path], _TIMING_SECONDS, session)), None)
    del session
    samples = intake.splits.verdict or intake.splits.calibration
    if feed := (samples[0].feed if samples else intake.benchmark_feed):
        found.kernels = check_kernels(finished.model, bed.open, [feed], context.scratch)
    if found.kernels.verdict == "failed":
        found.faults.insert(0, str(found.kernels.reason))
    if found.faults:
        found.verdict = "failed"
    return found


def _verify_further(bed: DeviceRunner, judge: Judge | None, finished: Finished) -> Verification:
    try:
        return _verify(bed, judge, finished, timed=bed.device.name != "reference")
    except RuntimeRefusal as refusal:
        return Verification(
            device=bed.device.describe(),
            verdict="failed",
            faults=[f"The device does not run the model: {refusal.message}"],
            outputs=[],
            kernels=Kernels(),
        )


def _warn(intake: JobInputs, report: Report, model: ir.Model) -> None:
    warn, target, latency = intake.context.warn, report.target, report.latency
    if not intake.comparable:
        warn(
            "not_comparable",
            "The model has random operators, so two runs of even the float model differ and its "
            "accuracy cannot be compared. To verify it, give samples that set its noise to 0, if "
            "an input scales that, or export it with the noise as an input.",
        )
    if latency and latency.interval and latency.interval[1] * NOTICEABLE < 1:
        warn("slower_than_float", "The model runs slower than the float one on this device.")
    if target.simulated:
        warn(
            "simulated",
            f"The model was not run on target {target.name}. Its accuracy was simulated on "
            f"device {report.device.name}, and it has no latency.",
        )
    if intake.target.contrib and (layers := saturating_layers(model)):
        warn(
            "can_saturate",
            f"The weights of {len(layers)} layers, such as {layers[0]!r}, can saturate on x86 CPUs "
            "without VNNI, and the model then gives wrong answers there. Target `cpu` is safe.",
        )
    if target.violations:
        warn(
            "target_rules",
            f"Target {target.name} has rules that the model breaks. {target.violations[0]}",
        )
