"""A search as a report tells it: the candidates, and a recipe that builds each one again."""

from collections import Counter

from quantry.catalog.schemes import schemes_of
from quantry.engine.evaluation.application import Application
from quantry.engine.evaluation.job_inputs import JobInputs
from quantry.engine.graph.name_patterns import literally
from quantry.engine.plan.constraints import Constraints
from quantry.engine.plan.joint import JointPlanner
from quantry.engine.plan.plan import Mix
from quantry.engine.search.search import SearchOutcome
from quantry.engine.search.trials import Trial
from quantry.schemas import report
from quantry.schemas.recipe import Recipe, Rule, SampleLimits


def resolved_recipe(application: Application, planner: JointPlanner, mix: Mix) -> Recipe:
    """The recipe with its defaults filled in and, in place of `auto`, a rule for each layer."""
    recipe, splits = application.recipe, application.splits
    default = planner.planners[0].constraints.default
    samples = SampleLimits(
        calibration=len(splits.calibration) or None, verdict=len(splits.verdict) or None
    )
    changes: dict[str, object] = {
        "symmetry": default.symmetry,
        "block_size": default.block_size,
        "samples": samples,
    }
    if decided := [own.rotated for own in planner.planners if own.rotated is not None]:
        changes["rotate"] = any(decided)
    if splits.verdict:
        changes["budget"] = application.budget
    if recipe.scheme == "auto":
        parts = zip(application.parts, planner.planners, planner.by_part(mix), strict=True)
        pinned = [
            rule for job, own, share in parts for rule in _pinned(job, own.constraints, share)
        ]
        scheme = next(name for name in schemes_of(application.target) if name != "auto")
        changes |= {"scheme": scheme, "rules": [*recipe.rules, *pinned]}
        changes |= {"time_limit": None, "extra_accuracy_db": 0}
    return recipe.model_copy(update=changes)


def _pinned(job: JobInputs, constraints: Constraints, mix: Mix) -> list[Rule]:
    part = literally(job.name) or None
    sizes = {name: choice.block_size for name, choice in constraints.choices.items()}
    own = {name: size for name, size in sizes.items() if size != constraints.default.block_size}
    rules = [
        Rule(name=literally(name), part=part, form=form, block_size=own.get(name))
        for layer, form in mix.items()
        if constraints.choices[layer.name].scheme == "auto"
        for name in layer.nodes
    ]
    # Only the scheme `float` also keeps equalisation away from a layer.
    upstream = constraints.binarisation.upstream
    return rules + [Rule(name=literally(name), part=part, scheme="float") for name in upstream]


def describe_search(
    outcome: SearchOutcome, application: Application, planner: JointPlanner
) -> report.Search:
    """List the trials from the cheapest up, each with a recipe that builds it."""
    trials = sorted(outcome.trials, key=lambda one: one.prediction.cost)
    candidates = [
        report.Candidate(
            name=f"candidate-{number}",
            forms=Counter(f for layer, f in one.prediction.mix.items() for _ in layer.nodes),
            sqnr_db=one.assessment.sqnr_db,
            within_budget=one.assessment.passed,
            deciding=one.assessment.deciding,
            figures=_figures(one),
            lost=_why_lost(one, outcome.chosen, application.recipe),
            bytes=one.bytes,
            ms=one.latency.ms if one.latency else None,
            speedup=one.latency.speedup if one.latency else None,
            frontier=not any(_beats(other, one) for other in trials),
            chosen=one is outcome.chosen,
            recipe=resolved_recipe(application, planner, one.prediction.mix),
        )
        for number, one in enumerate(trials, 1)
    ]
    blame = [layer.name for layer in outcome.blame]
    return report.Search(candidates=candidates, blame=blame, timed_out=outcome.timed_out)


def _figures(trial: Trial) -> dict[str, float]:
    worst_last = (check for check in reversed(trial.assessment.checks) if not check.implied)
    return {check.metric: check.value for check in worst_last if check.value is not None}


def _why_lost(trial: Trial, chosen: Trial, recipe: Recipe) -> str | None:
    if trial is chosen:
        return None
    if not trial.assessment.passed:
        return "outside the budget"
    if recipe.max_size:
        return "over the size limit" if trial.bytes > recipe.max_size else "less accurate"
    if not trial.is_gain:
        return "no gain over the float model"
    if not trial.passes:
        return "too near the limit to hold on other samples"
    if recipe.goal == "size":
        return "larger"
    if trial.latency is None or chosen.latency is None:
        return "expected to be slower"
    if trial.speedups[1] < chosen.speedups[1]:
        return "slower"
    return "not clearly faster, and " + (
        "less accurate" if trial.slack_db < chosen.slack_db else "larger"
    )


def _beats(first: Trial, second: Trial) -> bool:
    ours, theirs = (
        (one.assessment.slack_db, one.latency.speedup if one.latency else 1, -one.bytes)
        for one in (first, second)
    )
    return ours != theirs and all(a >= b for a, b in zip(ours, theirs, strict=True))
