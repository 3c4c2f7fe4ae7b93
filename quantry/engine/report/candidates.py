"""A search as a report tells it: the candidates, and a recipe that builds each one again."""

from collections import Counter

from quantry.catalog.schemes import schemes_of
from quantry.engine.binary.pack import Packed
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.graph.name_patterns import literally
from quantry.engine.plan.planner import Mix, Planner
from quantry.engine.search.search import Outcome
from quantry.engine.search.trials import Trial
from quantry.schemas import report
from quantry.schemas.recipe import Recipe, Rule, SampleLimits


def resolved_recipe(intake: JobInputs, planner: Planner, mix: Mix, packed: Packed) -> Recipe:
    """With its defaults filled in and, in place of `auto`, a rule for each layer's form."""
    recipe, splits, default = intake.recipe, intake.splits, planner.default
    samples = SampleLimits(
        calibration=len(splits.calibration) or None, verdict=len(splits.verdict) or None
    )
    changes: dict[str, object] = {
        "symmetry": default.symmetry,
        "block_size": default.block_size,
        "samples": samples,
    }
    if splits.verdict:
        changes["budget"] = intake.budget
    if recipe.scheme == "auto":
        pinned = [
            Rule(name=literally(name), form=form)
            for layer, form in mix.items()
            if planner.choices[layer.name].scheme == "auto"
            for name in layer.nodes
        ]
        pinned += [Rule(name=literally(row.name), form=row.form) for row in packed.layers]
        pinned += [Rule(name=literally(name), scheme="float") for name in packed.upstream]
        scheme = next(name for name in schemes_of(planner.target) if name != "auto")
        changes |= {"scheme": scheme, "rules": [*recipe.rules, *pinned], "time_limit": None}
    return recipe.model_copy(update=changes)


def describe_search(
    outcome: Outcome, intake: JobInputs, planner: Planner, packed: Packed
) -> report.Search:
    trials = sorted(outcome.trials, key=lambda one: one.prediction.cost)
    candidates = [
        report.Candidate(
            name=f"candidate-{number}",
            forms=Counter(f for layer, f in one.prediction.mix.items() for _ in layer.nodes),
            sqnr_db=one.assessment.sqnr_db,
            within_budget=one.assessment.passed,
            bytes=one.bytes,
            ms=one.latency.ms if one.latency else None,
            speedup=one.latency.speedup if one.latency else None,
            frontier=not any(_beats(other, one) for other in trials),
            chosen=one is outcome.chosen,
            recipe=resolved_recipe(intake, planner, one.prediction.mix, packed),
        )
        for number, one in enumerate(trials, 1)
    ]
    blame = [layer.name for layer in outcome.blame]
    return report.Search(candidates=candidates, blame=blame, timed_out=outcome.timed_out)


def _beats(first: Trial, second: Trial) -> bool:
    ours, theirs = (
        (one.assessment.slack_db, one.latency.speedup if one.latency else 1, -one.bytes)
        for one in (first, second)
    )
    return ours != theirs and all(a >= b for a, b in zip(ours, theirs, strict=True))
