"""Settling how each output is judged, once the float model's values on all samples are known."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from quantry.engine.accuracy.fixes import Criteria
from quantry.engine.accuracy.goldens import GoldenOutputs
from quantry.engine.accuracy.guesses import are_scores, guess_warnings, is_named_logits
from quantry.engine.accuracy.implied_limits import (
    FEWEST_MINORITY,
    asked_agreement,
    implied_limits,
    limits_decisions,
)
from quantry.engine.accuracy.labels import fit_labels
from quantry.engine.accuracy.output_rules import with_limits
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.accuracy.surveys import OutputSurvey, survey_powers
from quantry.engine.accuracy.tallies import Tally, tally_decisions
from quantry.errors import InputError
from quantry.files.wording import recipe_fields
from quantry.schemas.report import Notice

# These are judgements. A guessed threshold that leaves less than this share on one side may be far
# off. Integers that spread less than this lose much SQNR to rounding alone, and are read as labels.
_ONE_SIDED = 0.1
_LEAST_AMOUNT_DEVIATION = 4.0


class Reference:
    """The float model's side of every comparison on one set of samples.

    Making one raises `InputError` if a limit would rest on labels that do not fit the model.
    """

    def __init__(
        self, specs: Sequence[OutputSpec], goldens: GoldenOutputs, criteria: Criteria
    ) -> None:
        self.goldens = goldens
        self.warnings: list[Notice] = []
        self.caveats: list[str] = []
        specs = [self._settle_threshold(self._settle_mask(spec)) for spec in specs]
        specs = self._settle_labels(specs, criteria)
        tallied = [one for one in specs if one.discrete or limits_decisions(one)]
        tallies = tally_decisions([one for one in tallied if not one.detector], goldens)
        specs = [_settle_amounts(spec, tallies.get(spec.name, Tally())) for spec in specs]
        powers = survey_powers(specs, goldens)
        self.surveys = {
            spec.name: OutputSurvey(powers.get(spec.name), tallies.get(spec.name, Tally()))
            for spec in specs
        }
        self.specs = [self._with_implied(spec, specs, criteria.covered) for spec in specs]
        self.warnings[:0] = guess_warnings(self.specs)

    def _doubt(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code=code, message=message))
        self.caveats.append(message)

    def _settle_mask(self, spec: OutputSpec) -> OutputSpec:
        """A guessed mask that has holes marks something other than padding."""
        wrong = "mask" in spec.recognised and spec.name in self.goldens.masked_with_holes
        return replace(spec, mask=None) if wrong else spec

    def _settle_threshold(self, spec: OutputSpec) -> OutputSpec:
        """Tells probabilities from logits. A guessed threshold is then 0.5 or 0."""
        if spec.threshold is None:
            return spec
        values = (golden.outputs.arrays[spec.name] for golden in self.goldens)
        scores = not is_named_logits(spec.name) and all(map(are_scores, values))
        if "threshold" in spec.recognised:
            return replace(spec, threshold=0.5 if scores else 0.0, probabilities=scores)
        return replace(spec, probabilities=scores and 0 < spec.threshold < 1)

    def _settle_labels(self, specs: Sequence[OutputSpec], criteria: Criteria) -> list[OutputSpec]:
        """The labels belong to the outputs that beat chance on them, or else to those that may."""
        fits = fit_labels(specs, self.goldens)
        standings = {fit.standing for fit in fits.values()}
        best = "better" if "better" in standings else "unsure"
        settled = []
        for spec in specs:
            fit = fits.get(spec.name)
            if fit and fit.standing == best:
                in_doubt = best == "unsure" and "accuracy_drop" in spec.limits
                spec = replace(fit.spec, labels_in_doubt=in_doubt)
            elif fit:
                # Beside an output that the labels do fit, their shape says nothing about this one.
                unfounded = spec.axis_by_labels and best in standings
                axis = None if unfounded else spec.class_axis
                spec = with_limits(replace(spec, labelled=False, class_axis=axis))
            if spec.labels_in_doubt:
                self._doubt(
                    "labels_in_doubt",
                    f"The labels do not show that output {spec.name!r} beats chance, so changed "
                    "decisions are limited as well as lost accuracy.",
                )
            settled.append(spec)
        limited = [fit for fit in fits.values() if "accuracy_drop" in fit.spec.limits]
        if limited and not any("accuracy_drop" in spec.limits for spec in settled):
            kept = round(1 - max(limited[0].spec.limits["accuracy_drop"], 0), 6)
            fix = criteria.changes_to(criteria.with_limit("accuracy_drop", {"agreement": kept}))
            raise InputError(
                "labels_no_better_than_chance",
                f"{limited[0].misfit} No accuracy can be lost on such labels. Correct them, or "
                f"limit changed decisions, which needs no labels, with {recipe_fields(**fix)} in "
                "the recipe.",
                fix,
            )
        if standings == {"no better"}:
            message = f"{next(iter(fits.values())).misfit} The labels are not used."
            self.warnings.append(Notice(code="labels_no_better_than_chance", message=message))
        return settled

    def _with_implied(
        self, spec: OutputSpec, specs: Sequence[OutputSpec], vouched: Collection[str] | None
    ) -> OutputSpec:
        if vouched is None and not any(one.budget for one in specs):
            return spec  # an empty budget asks for figures alone
        if spec.name in (vouched or ()) and not spec.limits:
            return spec
        survey = self.surveys[spec.name]
        detectors = (one.detector for one in specs if one.detector and limits_decisions(one))
        covered = any(spec.name in detector.companions for detector in detectors)
        if limits_decisions(spec):
            covered = spec.discrete or self._decisions_tell(spec, survey.tally)
        return replace(spec, implied=implied_limits(spec, survey, covered))

    def _decisions_tell(self, spec: OutputSpec, tally: Tally) -> bool:
        """Whether the decisions vary enough for their limit to tell scores from a constant."""
        if not tally.total:
            return True
        share = tally.minority / tally.total
        guessed = "threshold" in spec.recognised
        asked = asked_agreement(spec)
        unseen = asked and tally.minority < FEWEST_MINORITY and share <= 1 - asked + 1e-9
        if not (unseen or (guessed and share < _ONE_SIDED)):
            return not spec.axis_by_labels or spec.labelled
        by = f", at the guessed threshold of {spec.threshold:g}" if guessed else ""
        self._doubt(
            "one_sided_decisions",
            f"Output {spec.name!r} gives one answer {np.floor(1e3 * (1 - share)) / 10:g}% of the "
            f"time{by}, so its decisions show little, and its scores are judged too.",
        )
        return False


def _settle_amounts(spec: OutputSpec, tally: Tally) -> OutputSpec:
    """Integers that are rounded amounts, such as pixels, are judged by the size of their errors."""
    if not spec.discrete or spec.origin != "amount" or spec.detector:
        return spec
    amounts = tally.deviation >= _LEAST_AMOUNT_DEVIATION
    return with_limits(replace(spec, numeric=True)) if amounts else spec
