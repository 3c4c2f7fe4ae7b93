"""Judging candidates against the float model, on one set of samples."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, Protocol

import onnx_ir as ir

from quantry.engine.accuracy.applicability import applicable_specs
from quantry.engine.accuracy.assessment import Assessment
from quantry.engine.accuracy.findings import JudgeFindings
from quantry.engine.accuracy.fixes import Criteria
from quantry.engine.accuracy.float_model import (
    WHOLE_BYTES,
    open_reference,
    run_float_model,
)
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
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.partitions.blocks import float32_bytes
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.wording import recipe_fields
from quantry.schemas.measurements import OutputMetrics
from quantry.schemas.outputs import Budget, OutputRule

Wrap = Callable[[DeviceSession], DeviceSession]
"""Makes a session that runs a model in a loop look like one that runs it once."""


class Watcher(Protocol):
    """Judges more than single outputs, on the same runs."""

    def see(self, index: int, expected: Mapping[str, Array], got: Mapping[str, Array]) -> None:
        """Takes both models' outputs on one run. Several threads call this at once."""

    def add_to(self, findings: JudgeFindings) -> None:
        """Adds its own checks, once it has seen every run."""


class Judge:
    """Compares candidates with the float model, and holds them to a budget.

    Making one runs the first sample, which finds most bad input within seconds. With a limit on
    accuracy it runs them all, to check the labels. With `strict`, a limit holds only if the whole
    of its 95% interval is within it.

    A task gives `covered`, the outputs that its own metrics vouch for. The others must then not
    collapse, even under an empty budget.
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
        wrap: Wrap = lambda session: session,
        covered: Collection[str] | None = None,
    ) -> None:
        self._path, self._samples, self._strict = path, samples, strict
        self._scratch, self._loads_whole = context.scratch, float32_bytes(model) <= WHOLE_BYTES
        self._lock = RLock()
        self._wrap, session = wrap, wrap(open_reference(model, path, context.scratch))
        self._names = session.output_names
        first = samples[0]
        outputs = run_float_model(session, first, self._names)
        self._criteria = Criteria(budget, rules, covered)
        specs_of = partial(output_specs, model, first, outputs)
        self._first_specs = applicable_specs(specs_of, outputs, self._criteria)
        self._state: DeviceSession | Reference = session
        self._floors: dict[str, float] | None = None
        self._noise: WeightedNoise | None = None
        if any("accuracy_drop" in spec.limits for spec in self._first_specs):
            self._reference()

    def assess(
        self, session: DeviceSession, fresh: int = 0, watcher: Watcher | None = None
    ) -> Assessment:
        """Measures a candidate on every sample. Raises `RuntimeRefusal` if it does not run.

        A search gives `fresh`, the number of other samples that the candidate will have to pass on.
        Without it, these samples give the verdict.
        """
        session = self._wrap(session)
        self._check_outputs(session)
        reference = self._reference()
        count = reference.goldens.sample_count
        findings = JudgeFindings(count, (fresh or count) / count, self._strict, final=not fresh)
        findings.warnings += reference.warnings
        outputs = [scorer.score(findings) for scorer in self._compare(session, reference, watcher)]
        if findings.final:
            self._add_floors(outputs, findings)
        if watcher:
            watcher.add_to(findings)
        stated = any(spec.limits for spec in reference.specs)
        return Assessment.of(findings, outputs, stated, reference.caveats)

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
            if not isinstance(self._state, Reference):
                session, specs = self._state, self._first_specs
                goldens = GoldenOutputs(session, self._samples, specs, self._scratch)
                self._state = Reference(specs, goldens, self._criteria)
                self._floors = floors_by_inputs(session, self._samples, self._state) or None
            return self._state

    def _check_outputs(self, session: DeviceSession) -> None:
        names = needed_outputs(self._first_specs)
        if missing := [name for name in names if name not in session.output_names]:
            fix = self._criteria.changes_to(self._criteria.with_rule(missing, ignore=True))
            some_are_left = len(missing) < len(names)
            way_out = f", or leave them out with {recipe_fields(**fix)}" if some_are_left else ""
            raise InputError(
                "outputs_differ",
                f"The candidate lacks the float model's outputs {missing}; it has "
                f"{session.output_names}. Give them the same names{way_out}.",
                fix if some_are_left else None,
            )

    def _compare(
        self, session: DeviceSession, reference: Reference, watcher: Watcher | None
    ) -> list[Scorer]:
        names = needed_outputs(reference.specs)
        scorers = [Scorer(spec, reference.surveys[spec.name]) for spec in reference.specs]

        def compare(index: int) -> list[list[OutputSums]]:
            values = session.run(self._samples[index].feed, names)
            outputs = RunOutputs.of(dict(zip(names, values, strict=True)))
            golden = reference.goldens[index]
            if watcher:
                watcher.see(index, golden.outputs.arrays, outputs.arrays)
            return [scorer.sums(golden, outputs) for scorer in scorers]

        for found in ordered_map(compare, range(len(self._samples) if names else 0)):
            for scorer, sums in zip(scorers, found, strict=True):
                scorer.add(sums)
        return scorers

    def _add_floors(self, outputs: Sequence[OutputMetrics], findings: JudgeFindings) -> None:
        """Adds the float model's noise floors, and says where they put the budget out of reach."""
        reference = self._reference()
        # A model with no float inputs must be loaded again, which only a miss is worth.
        if self._floors is None and self._loads_whole and any(one.missed for one in outputs):
            self._floors = floors_by_rounding(self._path, self._samples, reference)
        for spec, metrics in zip(reference.specs, outputs, strict=True):
            metrics.noise_floor_db = floor_db = (self._floors or {}).get(spec.name)
            if floor_db is not None:
                warn_of_instability(spec, metrics, floor_db, findings)
