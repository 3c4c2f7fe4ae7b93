"""Judging candidates against the float model, on one set of samples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.accuracy.estimates import MAX_SLACK_DB
from quantry.engine.accuracy.families.decisions import compare_exactly
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.float_model import open_float_model, run_float_model
from quantry.engine.accuracy.goldens import GoldenOutputs, needed_outputs
from quantry.engine.accuracy.output_rules import output_specs
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.pairs import BrokenOutput, pair_up
from quantry.engine.accuracy.power_sums import SIGNAL, noise_powers, power_sums
from quantry.engine.accuracy.scoring import OutputSums, Scorer
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import as_array
from quantry.errors import InputError
from quantry.schemas.limit_checks import LimitCheck, deciding_first
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.outputs import Budget, OutputRule
from quantry.schemas.report import Notice

_BROKEN_NOISE = 1e6  # over the signal: far above any real noise, yet finite so that sums work


@dataclass(frozen=True)
class Assessment:
    """How one candidate stands against the budget."""

    outputs: list[OutputMetrics]
    checks: list[LimitCheck]
    """Every limit that was checked, with the deciding one first."""
    judged: bool
    """Some limit was held against some output."""
    misses: list[str]
    """A sentence for each limit that is missed."""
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

    Making one runs only the first sample, which finds most bad input within seconds.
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
        self._strict = strict
        self._samples = samples
        self._scratch = context.scratch
        self._lock = RLock()
        session = open_float_model(path)
        self._names = session.output_names
        first = samples[0]
        outputs = run_float_model(session, first, self._names)
        self._specs = output_specs(model, first, outputs, budget, rules)
        self._state: CpuSession | GoldenOutputs = session

    def assess(self, session: DeviceSession, fresh: int = 0) -> Assessment:
        """Measures a candidate on every sample. Raises `RuntimeRefusal` if it does not run.

        `fresh` is how many other samples it will have to pass on; by default as many as these.
        """
        names = needed_outputs(self._specs)
        if missing := [name for name in names if name not in session.output_names]:
            raise InputError(
                "outputs_differ",
                f"The candidate lacks the float model's outputs {missing}; it has "
                f"{session.output_names}. Give them the same names, or `ignore` them in `outputs`.",
            )
        count = len(self._samples)
        findings = JudgeFindings(
            count, (fresh or count) / count, warnings=_recognitions(self._specs)
        )
        outputs = [scorer.score(findings) for scorer in self._compare(session, names)]
        if not findings.slacks:
            findings.warn(
                "nothing_judged",
                "The budget applies to no output that has values, so nothing was verified. "
                "Outputs of integers or strings need an `agreement` budget.",
            )
        slacks = np.clip(findings.slacks or [(MAX_SLACK_DB,) * 2], -MAX_SLACK_DB, MAX_SLACK_DB)
        return Assessment(
            outputs=outputs,
            checks=deciding_first(findings.checks),
            judged=bool(findings.slacks),
            misses=findings.misses,
            warnings=findings.warnings,
            sqnr_db=min(findings.levels_db, default=None),
            slack_db=float(slacks[:, 0].min()),
            safe_slack_db=float(slacks[:, 1].min()),
        )

    def noise(self, index: int, outputs: Sequence[Any]) -> Array:
        """Each judged part's noise power on one sample, over its mean signal power a sample.

        The parts are each judged float output followed by its channel groups. Where no float
        output is judged, they are the other outputs, with the share of their values that changed.
        """
        with self._lock:
            signals = self._signals
        if not signals:
            return np.zeros(0)
        golden, surveys = self._goldens[index], self._goldens.surveys
        parts = []
        for spec, signal in signals:
            got = as_array(outputs[self._names.index(spec.name)])
            try:
                pair = pair_up(spec, golden, {spec.name: got})
                if spec.numeric:
                    parts.append(noise_powers(pair, surveys[spec.name].channels) / signal)
                else:
                    decisions = compare_exactly(pair)
                    parts.append(np.array([decisions.changed / max(decisions.count, 1)]))
            except BrokenOutput:
                parts.append(np.full(len(signal), _BROKEN_NOISE))
        return np.asarray(np.minimum(np.concatenate(parts), _BROKEN_NOISE))

    @property
    def _goldens(self) -> GoldenOutputs:
        """Computed at first use, after which the float model's memory is given back."""
        with self._lock:
            if isinstance(self._state, CpuSession):
                self._state = GoldenOutputs(self._state, self._samples, self._specs, self._scratch)
            return self._state

    @cached_property
    def _signals(self) -> list[tuple[OutputSpec, Array]]:
        """The outputs that `noise` covers, and the mean signal power of each one's parts."""
        judged = [spec for spec in self._specs if spec.limits] or self._specs
        judged = [spec for spec in judged if spec.numeric] or judged
        if not judged:
            return []
        goldens = self._goldens

        def signals(index: int) -> list[Array]:
            golden = goldens[index]
            return [
                power_sums(
                    pair_up(one, golden, golden.outputs), goldens.surveys[one.name].channels
                ).parts[:, SIGNAL]
                if one.numeric
                else np.ones(1)
                for one in judged
            ]

        by_output = zip(*ordered_map(signals, range(len(self._samples))), strict=True)
        means = [np.maximum(np.mean(powers, axis=0), 1e-30) for powers in by_output]
        return list(zip(judged, means, strict=True))

    def _compare(self, session: DeviceSession, names: list[str]) -> list[Scorer]:
        if not names:
            return []
        goldens = self._goldens
        scorers = [Scorer(spec, goldens.surveys[spec.name]) for spec in self._specs]

        def compare(index: int) -> list[OutputSums]:
            values = session.run(self._samples[index].feed, names)
            outputs = dict(zip(names, map(as_array, values), strict=True))
            golden = goldens[index]
            return [scorer.sums(golden, outputs) for scorer in scorers]

        for found in ordered_map(compare, range(len(self._samples))):
            for scorer, sums in zip(scorers, found, strict=True):
                scorer.add(sums)
        return scorers


def _recognitions(specs: Sequence[OutputSpec]) -> list[Notice]:
    """What was taken for granted, in one notice for all the outputs that share it."""
    found: dict[tuple[str, str], list[str]] = {}
    for one in specs:
        scores = "probabilities" if one.probabilities else "logits"
        said = {
            "class_axis": f"Axis {one.class_axis} is read as the {scores} of classes",
            "mask": f"Positions where {one.mask!r} is 0 are left out as padding",
        }
        for key in one.recognised:
            found.setdefault((key, said[key]), []).append(repr(one.name))
    return [
        Notice(
            code=f"{key}_recognised",
            message=f"{text}, in {', '.join(names[:3])}"
            + (f" and {len(names) - 3} more outputs." if len(names) > 3 else "."),
        )
        for (key, text), names in found.items()
    ]
