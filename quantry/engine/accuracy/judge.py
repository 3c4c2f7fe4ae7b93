"""Judging candidates against the float model, on one set of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.accuracy.applicability import applicable_specs
from quantry.engine.accuracy.estimates import MAX_SLACK_DB
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.fixes import Criteria
from quantry.engine.accuracy.float_model import open_float_model, run_float_model
from quantry.engine.accuracy.goldens import GoldenOutputs, RunOutputs, needed_outputs
from quantry.engine.accuracy.noise_floor import (
    floors_by_inputs,
    floors_by_rounding,
    warn_of_instability,
)
from quantry.engine.accuracy.output_rules import output_specs
from quantry.engine.accuracy.reference import Reference
from quantry.engine.accuracy.scoring import OutputSums, Scorer
from quantry.engine.accuracy.weighted_noise import WeightedNoise
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.schemas.limit_checks import LimitCheck, decisiveness
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.outputs import Budget, OutputRule
from quantry.schemas.report import Notice

_MOST_CAVEATS = 3  # a summary stays short, and the warnings have the rest


@dataclass(frozen=True)
class Assessment:
    """How one candidate stands against the budget."""

    outputs: list[OutputMetrics]
    checks: list[LimitCheck]
    """Every limit that was checked, with the deciding one first."""
    judged: bool
    """Some limit was held against some output."""
    misses: list[str]
    """A sentence for each limit that is missed, with the deciding one first."""
    warnings: list[Notice]
    sqnr_db: float | None
    """The SQNR of the worst judged output or group of channels."""
    slack_db: float
    """By how much the noise power could grow before a limit is missed. Negative: must shrink."""
    safe_slack_db: float
    """The slack, less room for the sampling error of these samples and of fresh ones."""
    caveats: list[str] = field(default_factory=list)
    """Short sentences for a report's summary, on what the verdict does not show."""

    @property
    def passed(self) -> bool:
        return self.judged and not self.misses

    @property
    def deciding(self) -> LimitCheck | None:
        """The limit that was missed by most or, if all held, the nearest one."""
        return next(iter(self.checks), None)


class Judge:
    """Compares candidates with the float model, and holds them to a budget.

    Making one runs the first sample, which finds most bad input within seconds. With a limit on
    accuracy it runs them all, to check the labels. With `strict`, a limit holds only if the whole
    of its 95% interval is within it.
    """

    def __init__(
        self,
        model: ir.Model,
        path: Path,
        samples: Samples,
        budget: Budget,
        rules: Sequence[OutputRule],
        context: Context,
        strict: bool = False,
    ) -> None:
        self._path, self._samples, self._strict = path, samples, strict
        self._scratch = context.scratch
        self._lock = RLock()
        session = open_float_model(path)
        self._names = session.output_names
        first = samples[0]
        outputs = run_float_model(session, first, self._names)
        self._criteria = Criteria(budget, rules)
        specs_of = partial(output_specs, model, first, outputs)
        self._first_specs = applicable_specs(specs_of, outputs, self._criteria)
        self._state: CpuSession | Reference = session
        self._floors: dict[str, float] | None = None
        self._noise: WeightedNoise | None = None
        if any("accuracy_drop" in spec.limits for spec in self._first_specs):
            self._reference()

    def assess(self, session: DeviceSession, fresh: int = 0) -> Assessment:
        """Measures a candidate on every sample. Raises `RuntimeRefusal` if it does not run.

        A search gives `fresh`, the number of other samples that the candidate will have to pass on.
        Without it, these samples give the verdict.
        """
        self._check_outputs(session)
        reference = self._reference()
        count = reference.goldens.sample_count
        findings = JudgeFindings(count, (fresh or count) / count, self._strict, final=not fresh)
        findings.warnings += reference.warnings
        outputs = [scorer.score(findings) for scorer in self._compare(session, reference)]
        if findings.final:
            self._add_floors(outputs, findings)
        found = sorted(findings.found, key=lambda one: decisiveness(one.check))
        misses = [one.miss for one in found if one.miss]
        # Where the budget's own limits found nothing to measure, the implied ones prove too little.
        stated = any(spec.limits for spec in reference.specs)
        judged = any(not (one.check.implied and stated) for one in found)
        if not judged:
            findings.warn(
                "nothing_judged",
                "The budget applies to no output that has values, so nothing was verified.",
            )
        slacks = np.clip(findings.slacks or [(MAX_SLACK_DB,) * 2], -MAX_SLACK_DB, MAX_SLACK_DB)
        held = all(one.check.held for one in found)
        too_few = [one.too_few for one in found if held and one.too_few][:1]
        return Assessment(
            outputs=outputs,
            checks=[one.check for one in found],
            judged=judged,
            misses=misses,
            warnings=findings.warnings,
            sqnr_db=min(findings.levels_db, default=None),
            slack_db=float(slacks[:, 0].min()),
            safe_slack_db=float(slacks[:, 1].min()),
            caveats=[*too_few, *findings.caveats, *reference.caveats][:_MOST_CAVEATS],
        )

    def noise(self, index: int, outputs: Sequence[Any]) -> Array:
        """Gives each judged part's noise power on one run, over the power that it is held against.

        The parts are each float output followed by its groups of channels. Where there is no float
        output, they are the other outputs, with the share of their values that changed.
        """
        with self._lock:
            noise = self._noise = self._noise or WeightedNoise(self._reference())
        named = dict(zip(self._names, outputs, strict=False))
        return noise.of_run(
            index, RunOutputs.of({one.name: named[one.name] for one in noise.specs})
        )

    def _reference(self) -> Reference:
        """Runs the float model at first use, and then gives its memory back."""
        with self._lock:
            if isinstance(self._state, CpuSession):
                session, specs = self._state, self._first_specs
                goldens = GoldenOutputs(session, self._samples, specs, self._scratch)
                self._state = Reference(specs, goldens, self._criteria)
                self._floors = floors_by_inputs(session, self._samples, self._state) or None
            return self._state

    def _check_outputs(self, session: DeviceSession) -> None:
        names = needed_outputs(self._first_specs)
        if missing := [name for name in names if name not in session.output_names]:
            fix = self._criteria.fix(self._criteria.with_rule(missing, ignore=True))
            way_out = f", or leave them out with {fix}" if len(missing) < len(names) else ""
            raise InputError(
                "outputs_differ",
                f"The candidate lacks the float model's outputs {missing}; it has "
                f"{session.output_names}. Give them the same names{way_out}.",
            )

    def _compare(self, session: DeviceSession, reference: Reference) -> list[Scorer]:
        names = needed_outputs(reference.specs)
        scorers = [Scorer(spec, reference.surveys[spec.name]) for spec in reference.specs]

        def compare(index: int) -> list[list[OutputSums]]:
            values = session.run(self._samples[index].feed, names)
            outputs = RunOutputs.of(dict(zip(names, values, strict=True)))
            golden = reference.goldens[index]
            return [scorer.sums(golden, outputs) for scorer in scorers]

        for found in ordered_map(compare, range(len(self._samples) if names else 0)):
            for scorer, sums in zip(scorers, found, strict=True):
                scorer.add(sums)
        return scorers

    def _add_floors(self, outputs: Sequence[OutputMetrics], findings: JudgeFindings) -> None:
        """Adds the float model's noise floors, and says where they put the budget out of reach."""
        reference = self._reference()
        # A model with no float inputs must be loaded again, which only a miss is worth.
        if self._floors is None and any(one.missed for one in outputs):
            self._floors = floors_by_rounding(self._path, self._samples, reference)
        for spec, metrics in zip(reference.specs, outputs, strict=True):
            metrics.noise_floor_db = floor_db = (self._floors or {}).get(spec.name)
            if floor_db is not None:
                warn_of_instability(spec, metrics, floor_db, findings)
