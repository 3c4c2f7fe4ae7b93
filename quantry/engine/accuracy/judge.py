"""The golden comparison: candidates against the float model, on one set of samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.accuracy.float_model import open_float_model, run_float_model
from quantry.engine.accuracy.goldens import Goldens, needed_outputs
from quantry.engine.accuracy.metrics import MAX_SLACK_DB
from quantry.engine.accuracy.output_spec import Reading, read_outputs
from quantry.engine.accuracy.scoring import Findings, Scorer
from quantry.engine.accuracy.sums import (
    NOISE,
    SIGNAL,
    Tally,
    tally_noise,
    tally_output,
    tally_values,
)
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.samples import Samples
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.values import as_array
from quantry.errors import InputError
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.outputs import Budget, OutputRule
from quantry.schemas.report import Notice

_BROKEN_NOISE = 1e6


@dataclass(frozen=True)
class Assessment:
    """One candidate against the budget."""

    outputs: list[OutputMetrics]
    judged: bool
    """Some limit was held against some output."""
    misses: list[str]
    """A sentence for each limit that is missed."""
    warnings: list[Notice]
    sqnr_db: float | None
    """Of the worst judged output or channel group."""
    slack_db: float
    """By how much the noise power could grow before a limit is missed. Negative: must shrink."""
    safe_slack_db: float
    """The same, with room for the sampling error of these samples and of fresh ones."""

    @property
    def passed(self) -> bool:
        return self.judged and not self.misses


class Judge:
    """Making one runs only the first sample, which finds most bad input within seconds."""

    def __init__(
        self,
        model: ir.Model,
        path: Path,
        samples: Samples,
        budget: Budget,
        rules: Sequence[OutputRule],
        context: Context,
    ) -> None:
        self._samples = samples
        self._scratch = context.scratch
        self._lock = RLock()
        session = open_float_model(path)
        self._names = session.output_names
        first = samples[0]
        outputs = run_float_model(session, first, self._names)
        self._readings = read_outputs(model, first, outputs, budget, rules)
        self._state: CpuSession | Goldens = session

    def assess(self, session: DeviceSession, fresh: int = 0) -> Assessment:
        """Raises `RuntimeRefusal` if the candidate does not run.

        `fresh` is how many other samples it will have to pass on; by default as many as these.
        """
        names = needed_outputs(self._readings)
        if missing := [name for name in names if name not in session.output_names]:
            raise InputError(
                "outputs_differ",
                f"The candidate lacks the float model's outputs {missing}; it has "
                f"{session.output_names}. Give them the same names, or `ignore` them in `outputs`.",
            )
        count = len(self._samples)
        findings = Findings(count, (fresh or count) / count, warnings=_recognitions(self._readings))
        outputs = [scorer.score(findings) for scorer in self._tally(session, names)]
        if not findings.slacks:
            findings.warn(
                "nothing_judged",
                "The budget applies to no output that has values, so nothing was verified. "
                "Outputs of integers or strings need an `agreement` budget.",
            )
        slacks = np.clip(findings.slacks or [(MAX_SLACK_DB,) * 2], -MAX_SLACK_DB, MAX_SLACK_DB)
        return Assessment(
            outputs=outputs,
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
        golden, channels = self._goldens[index], self._goldens.channels
        parts = []
        for reading, signal in signals:
            got = as_array(outputs[self._names.index(reading.name)])
            tally = tally_noise(reading, channels[reading.name], golden, got)
            if tally.fault:
                parts.append(np.full(len(signal), _BROKEN_NOISE))
            elif reading.numeric:
                parts.append(tally.powers[:, NOISE] / signal)
            else:
                parts.append(np.array([tally.decisions.changed / max(tally.decisions.count, 1)]))
        return np.asarray(np.minimum(np.concatenate(parts), _BROKEN_NOISE))

    @property
    def _goldens(self) -> Goldens:
        """Computed at first use, after which the float model's memory is given back."""
        with self._lock:
            if isinstance(self._state, CpuSession):
                self._state = Goldens(self._state, self._samples, self._readings, self._scratch)
            return self._state

    @cached_property
    def _signals(self) -> list[tuple[Reading, Array]]:
        """The outputs that `noise` covers, and the mean signal power of each one's parts."""
        judged = [reading for reading in self._readings if reading.limits] or self._readings
        judged = [reading for reading in judged if reading.numeric] or judged
        if not judged:
            return []
        goldens = self._goldens

        def signals(index: int) -> list[Array]:
            golden = goldens[index]
            return [
                tally_values(
                    one, goldens.channels[one.name], golden, golden.outputs[one.name]
                ).powers[:, SIGNAL]
                for one in judged
            ]

        by_output = zip(*ordered_map(signals, range(len(self._samples))), strict=True)
        means = [np.maximum(np.mean(powers, axis=0), 1e-30) for powers in by_output]
        return list(zip(judged, means, strict=True))

    def _tally(self, session: DeviceSession, names: list[str]) -> list[Scorer]:
        if not names:
            return []
        goldens, readings = self._goldens, self._readings

        def tally(index: int) -> list[Tally]:
            values = session.run(self._samples[index].feed, names)
            outputs = dict(zip(names, map(as_array, values), strict=True))
            golden = goldens[index]
            return [
                tally_output(one, goldens.channels[one.name], golden, outputs) for one in readings
            ]

        scorers = [Scorer(one, goldens.channels[one.name]) for one in readings]
        for tallies in ordered_map(tally, range(len(self._samples))):
            for scorer, one in zip(scorers, tallies, strict=True):
                scorer.add(one)
        return scorers


def _recognitions(readings: Sequence[Reading]) -> list[Notice]:
    """What was taken for granted, in one notice for all the outputs that share it."""
    found: dict[tuple[str, str], list[str]] = {}
    for one in readings:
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
