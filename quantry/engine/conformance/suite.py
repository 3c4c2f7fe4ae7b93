"""Running cases on lineups of devices, and keeping the score."""

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from quantry.engine.conformance.bundle import write_bundle
from quantry.engine.conformance.cases import Case
from quantry.engine.conformance.faults import FAULTS, Fault
from quantry.engine.conformance.isolation import RuntimeCrash
from quantry.engine.conformance.lineups import Lineup, alone
from quantry.engine.devices.interface import DeviceBackend
from quantry.errors import RuntimeRefusal
from quantry.schemas.conformance import ConformanceReport, DeviceConformance, Failure, KnownFault
from quantry.schemas.report import Verdict

_REASON_LENGTH = 240
_SOURCE_POSITION = re.compile(r"(Exception from|Check '[^']*' failed at) \S+:\d+:")
_NUMBERED_NAME = re.compile(r"'[^'\s]*\d[^'\s]*'")


class Suite:
    """Runs cases on lineups and scores them. Bundles go into `folder`, if there is one."""

    def __init__(
        self, lineups: Sequence[Lineup], scratch: Path, folder: Path | None, dump_all: bool = False
    ) -> None:
        """Bundles go into `folder`, if there is one."""
        self._scores = [(lineup, DeviceConformance(name=lineup.name)) for lineup in lineups]
        self._scratch, self._folder, self._dump_all = scratch, folder, dump_all
        self._present: dict[str, list[Fault]] = {}
        self._bundles: list[str] = []
        self._graphs = 0

    def run(self, case: Case) -> None:
        self._graphs += 1
        for lineup, score in self._scores:
            self._judge(case, lineup, score)

    def report(self) -> ConformanceReport:
        devices, splits = [], []
        for lineup, score in self._scores:
            if len(lineup.devices) == 1:
                devices.append(score.model_copy(update={"device": lineup.devices[0].describe()}))
            else:
                splits.append(score)
        verdict, summary = _conclusion(self._graphs, [*devices, *splits])
        return ConformanceReport(
            verdict=verdict,
            summary=summary,
            graphs=self._graphs,
            devices=devices,
            splits=splits,
            bundles=self._bundles,
        )

    def _judge(self, case: Case, lineup: Lineup, score: DeviceConformance) -> None:
        actual: list[Any] = []
        try:
            actual = lineup.run(case, self._scratch)
            objection = case.objection(actual)
        except RuntimeCrash as crash:
            objection = str(crash)
        except RuntimeRefusal as refusal:
            if lineup.may_skip:
                reason = _reason(refusal)
                score.skipped += 1
                score.skip_reasons[reason] = score.skip_reasons.get(reason, 0) + 1
                self._dump(case, lineup, actual, refusal.message, self._dump_all)
                return
            objection = f"The reference may not skip a graph, and refused this: {refusal.message}"
        bundle = self._dump(case, lineup, actual, objection, self._dump_all or bool(objection))
        if objection is None:
            score.passed += 1
            return
        failure = Failure(
            case=case.name,
            seed=case.seed,
            operators=list(case.operators),
            operand_type=case.operand_type,
            message=objection,
            bundle=bundle,
        )
        if causes := self._causes(case, lineup):
            score.known += 1
            for fault in causes:
                _entry(score, fault).failures.append(failure)
        else:
            score.failed += 1
            score.failures.append(failure)

    def _dump(
        self, case: Case, lineup: Lineup, actual: Sequence[Any], message: str | None, wanted: bool
    ) -> str | None:
        if self._folder is None or not wanted:
            return None
        self._bundles.append(write_bundle(self._folder, case, lineup.name, actual, message))
        return self._bundles[-1]

    def _causes(self, case: Case, lineup: Lineup) -> Sequence[Fault]:
        """The known faults that explain a failure: the case passes without their operators."""
        suspects = [
            fault
            for fault in FAULTS
            if any(map(fault.affects, case.model.graph))
            and any(fault in self._faults_of(device) for device in lineup.devices)
        ]
        if not suspects or not self._passes_without(suspects, case, lineup):
            return ()
        for fault in list(suspects):
            others = [other for other in suspects if other is not fault]
            if others and self._passes_without(others, case, lineup):
                suspects = others
        return suspects

    def _passes_without(self, faults: Sequence[Fault], case: Case, lineup: Lineup) -> bool:
        try:
            actual = lineup.run(
                case,
                self._scratch,
                lambda device, node: any(
                    fault.affects(node) for fault in faults if fault in self._faults_of(device)
                ),
            )
        except (RuntimeRefusal, RuntimeCrash):
            return False
        return case.objection(actual) is None

    def _faults_of(self, device: DeviceBackend) -> list[Fault]:
        """The known faults that this version of the device shows on this machine."""
        if device.name not in self._present:
            listed = [fault for fault in FAULTS if device.name in fault.devices]
            self._present[device.name] = [f for f in listed if shows(device, f, self._scratch)]
        return self._present[device.name]


def shows(device: DeviceBackend, fault: Fault, scratch: Path) -> bool:
    """Whether the device has the fault, going by its smallest case."""
    case = fault.smallest_case(scratch)
    try:
        return case.objection(alone(device).run(case, scratch)) is not None
    except RuntimeCrash:
        return True
    except RuntimeRefusal:
        return False


def _entry(score: DeviceConformance, fault: Fault) -> KnownFault:
    if all(entry.name != fault.name for entry in score.known_faults):
        entry = KnownFault(name=fault.name, description=fault.description, failures=[])
        score.known_faults.append(entry)
    return next(entry for entry in score.known_faults if entry.name == fault.name)


def _reason(refusal: RuntimeRefusal) -> str:
    """A refusal without names and source positions, so that those of one cause count together."""
    general = _NUMBERED_NAME.sub("'…'", _SOURCE_POSITION.sub("", refusal.message))
    return textwrap.shorten(general, _REASON_LENGTH, placeholder=" …")


def _conclusion(graphs: int, scores: Sequence[DeviceConformance]) -> tuple[Verdict, str]:
    failing = [f"{score.failed:,} on {score.name}" for score in scores if score.failed]
    idle = [score.name for score in scores if score.skipped == graphs]
    known, skipped = sum(s.known for s in scores), sum(s.skipped for s in scores)
    sentences = [f"{graphs:,} graph{'s' * (graphs != 1)}."]
    if failing:
        sentences.append(f"Failures: {', '.join(failing)}.")
    else:
        sentences.append("No new failure." if known else "No failure.")
    if known:
        sentences.append(f"Wrong results from known faults of a runtime: {known:,}.")
    if skipped:
        sentences.append(f"Skipped: {skipped:,}.")
    if idle:
        sentences.append(f"Nothing ran on {', '.join(idle)}.")
    return "failed" if failing else "unverified" if idle else "passed", " ".join(sentences)
