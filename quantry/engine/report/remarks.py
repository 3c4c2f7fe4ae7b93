"""What a report should say in words about the plan and the search."""

from quantry.catalog.forms import BINARY_FORMS, BLOCK_FORMS, INTEGER_FORMS
from quantry.engine.context import Context
from quantry.engine.search.search import Outcome
from quantry.schemas.recipe import Recipe
from quantry.schemas.report import Report, Search

_NAMED = 3
_IN_INTEGERS = frozenset((*INTEGER_FORMS, *BINARY_FORMS, *BLOCK_FORMS))


def objection(recipe: Recipe, outcome: Outcome | None, anything: bool) -> str:
    """`auto` promises a gain, so a model that has none fails however accurate it is."""
    if recipe.scheme == "auto" and not anything:
        return "But it has no weights that can be quantized."
    if outcome is None or outcome.chosen.gains:
        return ""
    return "But no quantized form of it is smaller or faster than the float model."


def remark_on(report: Report, recipe: Recipe, context: Context) -> None:
    forms, search = {row.form for row in report.layers}, report.search
    if forms <= {"float"}:
        context.warn("nothing_quantized", "No layer was quantized. The report's `layers` say why.")
    if late := report.kernels.not_integer:
        context.warn(
            "float_kernels",
            f"{len(late)} quantized layers, such as {late[0]!r}, run a float kernel in ONNX "
            "Runtime, and so gain no speed. `kernels.not_integer` lists them.",
        )
    if search is None:
        return
    if search.timed_out:
        context.warn("time_limit", "The search stopped at its time limit, with the best so far.")
    if report.verdict == "failed" and search.blame:
        blamed = ", ".join(search.blame[:_NAMED])
        report.summary += f" This is the closest model found. Most error comes from {blamed}."
    if recipe.goal == "latency" and report.latency and not forms & _IN_INTEGERS:
        context.warn(
            "no_integer_gain",
            f"{_why_no_integers(search)} Its weights are stored small instead, and it computes in "
            "float.",
        )


def _why_no_integers(search: Search) -> str:
    chosen = next(one for one in search.candidates if one.chosen)
    for one in search.candidates:
        faster = (one.speedup or 0) > (chosen.speedup or 1)
        if one.within_budget and faster and _IN_INTEGERS.intersection(one.forms):
            return (
                f"In integers ({one.name}) the model met the budget, but too narrowly for so few "
                "samples, or was not clearly faster. More samples narrow the margin."
            )
    return "Within this budget, integer arithmetic makes this model no faster on this device."
