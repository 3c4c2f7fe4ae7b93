"""Verifying the very file that the user gets, on each of the job's devices."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from quantry.engine.accuracy.judge import Judge
from quantry.engine.context import Context
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.kernel_check.check import check_kernels
from quantry.engine.tensors.arrays import Feed
from quantry.errors import RuntimeRefusal
from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.report import Verdict, Verification

# A judgement: enough rounds for an interval of a few percent on a model of tens of milliseconds.
_TIMING_SECONDS = 1.2


@dataclass(frozen=True)
class SavedModel:
    """A quantized model, and its file."""

    model: ir.Model
    path: Path
    bytes: int


@dataclass(frozen=True)
class Verified:
    """What the devices showed about a saved model."""

    saved: SavedModel
    first: Verification
    """On the device that the report is about."""
    others: list[Verification]
    simulated: bool
    judged: bool
    """It was compared with the float model on the verdict's samples."""
    caveats: list[str]
    """Sentences on what the first device's verdict does not show."""


def verify(
    saved: SavedModel,
    runners: Sequence[DeviceRunner],
    judge: Judge | None,
    feed: Feed | None,
    context: Context,
) -> Verified:
    """Measure accuracy and latency, and check the kernels on `feed`, on every device.

    Raises `RuntimeRefusal` if the first device does not run the model.
    """

    caveats: dict[str, list[str]] = {}

    def on(runner: DeviceRunner, timed: bool) -> Verification:
        session = runner.open(saved.path)
        assessment = judge.assess(session) if judge else None
        caveats[runner.device.name] = assessment.caveats if assessment else []
        for notice in assessment.warnings if assessment else ():
            context.warn(notice.code, notice.message)
        latencies = runner.benchmark([saved.path], _TIMING_SECONDS, session) if timed else []
        unmeasured = [OutputMetrics(name=name) for name in session.output_names]
        del session  # the kernel check opens sessions of its own
        kernels = Kernels()
        if feed:
            kernels = check_kernels(saved.model, runner.open, [feed], context.scratch)
        faults = [str(kernels.reason)] if kernels.verdict == "failed" else []
        faults += assessment.misses if assessment else []
        verdict: Verdict = "passed" if assessment and assessment.passed else "unverified"
        return Verification(
            device=runner.device.describe(),
            verdict="failed" if faults else verdict,
            faults=faults,
            outputs=assessment.outputs if assessment else unmeasured,
            checks=assessment.checks if assessment else [],
            latency=next(iter(latencies), None),
            kernels=kernels,
        )

    def on_further(runner: DeviceRunner) -> Verification:
        try:
            return on(runner, timed=runner.row.timed)
        except RuntimeRefusal as refusal:
            return Verification(
                device=runner.device.describe(),
                verdict="failed",
                faults=[f"The device does not run the model: {refusal.message}"],
                outputs=[],
                kernels=Kernels(),
            )

    simulated = runners[0].simulated
    first = on(runners[0], timed=not simulated)
    others = list(map(on_further, runners[1:]))
    return Verified(saved, first, others, simulated, bool(judge), caveats[runners[0].device.name])
