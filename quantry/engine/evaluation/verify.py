"""Verifying the very files that the user gets, on each of the job's devices."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.compute.memory import give_back_memory
from quantry.engine.evaluation.application import Application, Assessor, Runners, Sessions
from quantry.engine.evaluation.device_runner import DeviceRunner
from quantry.engine.kernel_check.check import check_kernels, worst_of
from quantry.errors import RuntimeRefusal
from quantry.files.wording import listed
from quantry.schemas.kernels import Kernels
from quantry.schemas.measurements import Offload, OutputMetrics
from quantry.schemas.report import Verdict, Verification
from quantry.schemas.task_report import TaskReport

# A judgement: enough rounds for an interval of a few percent on a model of tens of milliseconds.
_TIMING_SECONDS = 1.2
# A model of which an accelerator takes less mostly runs on the CPU.
LEAST_OFFLOAD = 0.5


@dataclass(frozen=True)
class SavedModel:
    """A quantized model, and its file."""

    model: ir.Model
    path: Path
    bytes: int


@dataclass(frozen=True)
class Verified:
    """What the devices showed about the saved parts of a model."""

    saved: Sequence[SavedModel]
    first: Verification
    """On the device that the report is about."""
    others: list[Verification]
    simulated: bool
    judged: bool
    """It was compared with the float model on the verdict's samples."""
    caveats: list[str]
    """Sentences on what the first device's verdict does not show."""
    task: TaskReport | None

    @property
    def bytes(self) -> int:
        """The size of all the parts."""
        return sum(part.bytes for part in self.saved)


def verify(
    application: Application,
    saved: Sequence[SavedModel],
    devices: Sequence[Runners],
    judge: Assessor | None,
    refusal_fails: bool = False,
) -> Verified:
    """Measure accuracy and latency, and check the kernels, on every device.

    Raises `RuntimeRefusal` if the first device does not run the model, unless that only fails it.
    """
    files, context = [part.path for part in saved], application.context

    def on(
        runners: Runners, timed: bool
    ) -> tuple[Verification, Assessment | None, TaskReport | None]:
        sessions = application.open(runners, files)
        assessment = judge.assess(sessions) if judge else None
        for notice in assessment.warnings if assessment else ():
            context.warn(notice.code, notice.message)
        give_back_memory()
        latencies = (
            application.benchmark(runners, [files], _TIMING_SECONDS, sessions) if timed else []
        )
        alone = {}
        if timed and not latencies and not all(one.baseline.is_timed for one in runners):
            if (threads := runners[0].baseline.threads) > 1:
                del sessions
                sessions = [
                    one.open(path, threads) for one, path in zip(runners, files, strict=True)
                ]
            alone = application.time_alone(runners, sessions, _TIMING_SECONDS)
        unmeasured = [OutputMetrics(name=name) for name in sessions[-1].output_names]
        offload = _offload(sessions)
        task = None
        if runners is devices[0]:
            task = application.describe(assessment, runners if timed else None, files, sessions)
        del sessions  # the kernel check opens sessions of its own
        for runner in runners:
            runner.forget_float_session()
        give_back_memory()
        kernels = _kernels(application, saved, runners)
        faults = [str(kernels.reason)] if kernels.verdict == "failed" else []
        if offload and offload.share < LEAST_OFFLOAD:
            faults.append(
                f"The device takes only {offload.taken} of {offload.nodes} nodes, and leaves the "
                f"rest to the CPU: {listed(offload.left)}."
            )
        faults += assessment.misses if assessment else []
        verdict: Verdict = "passed" if assessment and assessment.passed else "unverified"
        verification = Verification(
            device=runners[0].device.describe(),
            verdict="failed" if faults else verdict,
            faults=faults,
            outputs=assessment.outputs if assessment else unmeasured,
            checks=assessment.checks if assessment else [],
            latency=next(iter(latencies), None),
            times_ms=alone,
            offload=offload,
            kernels=kernels,
        )
        return verification, assessment, task

    def on_further(runners: Runners) -> Verification:
        try:
            return on(runners, timed=runners[0].row.timed)[0]
        except RuntimeRefusal as refusal:
            return _refused(runners[0], refusal)

    leading, further = devices[0], devices[1:]
    # Other machines work side by side. This one's devices take turns, so as not to disturb timing.
    with ThreadPoolExecutor(len(devices)) as pool:
        started = {
            at: pool.submit(on_further, one)
            for at, one in enumerate(further)
            if one[0].is_elsewhere
        }
        try:
            first, assessment, task = on(leading, timed=leading[0].timed)
        except RuntimeRefusal as refusal:
            if not refusal_fails:
                raise
            first, assessment = _refused(leading[0], refusal), None
            task = application.describe(None, None, files)
        others = [
            started[at].result() if at in started else on_further(one)
            for at, one in enumerate(further)
        ]
    caveats = assessment.caveats if assessment else []
    return Verified(saved, first, others, leading[0].simulated, bool(assessment), caveats, task)


def _refused(runner: DeviceRunner, refusal: RuntimeRefusal) -> Verification:
    return Verification(
        device=runner.device.describe(),
        verdict="failed",
        faults=[f"The device does not run the model: {refusal.message}"],
        outputs=[],
        kernels=Kernels(),
    )


def _offload(sessions: Sessions) -> Offload | None:
    """Of all the parts together, if the device says."""
    found = [one for session in sessions if (one := getattr(session, "offload", None))]
    if not found:
        return None
    nodes, taken = sum(one.nodes for one in found), sum(one.taken for one in found)
    left = sum((Counter(one.left) for one in found), Counter[str]())
    return Offload(
        nodes=nodes, taken=taken, share=taken / max(nodes, 1), left=dict(left.most_common())
    )


def _kernels(application: Application, saved: Sequence[SavedModel], runners: Runners) -> Kernels:
    if runners[0].row.emulated:
        return Kernels(reason="Its maker's simulator is judged by the model's outputs alone.")
    found, scratch = [], application.context.scratch
    for index, (part, runner) in enumerate(zip(saved, runners, strict=True)):
        feeds = application.checked_feeds(index)
        found.append(check_kernels(part.model, runner.open, feeds, scratch) if feeds else Kernels())
    return worst_of(found)
