"""Dividing one recipe among the parts of a model."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from quantry.engine.accuracy.fixes import limits_of
from quantry.engine.graph.inspect import all_nodes
from quantry.engine.graph.name_patterns import matching
from quantry.engine.model_io.load import LoadedModel
from quantry.engine.tasks.interface import Task
from quantry.schemas.outputs import Benchmark
from quantry.schemas.recipe import Recipe, Rule


def part_recipes(task: Task, uploads: Sequence[LoadedModel], names: Sequence[str]) -> list[Recipe]:
    """The recipe as each part gets it: with its own rules, and only limits on its own outputs."""
    recipe = task.setup.recipe
    rules: list[list[Rule]] = [[] for _ in uploads]
    for rule in recipe.rules:
        if rule.part and names[0]:
            meant = [names.index(name) for name in matching(rule.part, names, "part")]
        else:  # a rule that fits no part goes to the first, which refuses it
            meant = [index for index, upload in enumerate(uploads) if _fits(rule, upload)] or [0]
        for index in meant:
            rules[index].append(rule)
    on_outputs = task.budget.on_outputs if limits_of(task.budget.on_outputs) else None
    changes: dict[str, Any] = {
        "budget": on_outputs,
        "outputs": [*task.output_rules(), *recipe.outputs],
    }
    if task.loops:
        benchmark = Benchmark(
            threads=recipe.benchmark.threads, load_float=recipe.benchmark.load_float
        )
        changes = {"budget": None, "outputs": [], "inputs": [], "benchmark": benchmark}
    return [recipe.model_copy(update=changes | {"rules": own}) for own in rules]


def _fits(rule: Rule, upload: LoadedModel) -> bool:
    return any(
        (rule.name in (None, node.name) or fnmatchcase(node.name or "", rule.name or ""))
        and fnmatchcase(node.op_type, rule.op or "*")
        for node in all_nodes(upload.model)
    )
