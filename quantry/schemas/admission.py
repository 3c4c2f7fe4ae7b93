"""Refusing a request that cannot work, before anything is uploaded or queued."""

from collections.abc import Collection

from quantry.catalog.forms import BLOCK_FORMS, STATIC_FORMS
from quantry.catalog.schemes import SCHEMES, schemes_of
from quantry.catalog.targets import Target
from quantry.errors import InputError
from quantry.schemas.recipe import Recipe, Rule

_UNSUPPORTED = {
    "form": "unsupported_form",
    "scheme": "unsupported_scheme",
    "symmetry": "unsupported_symmetry",
    "block_size": "unsupported_block_size",
}
"""The error code for each field whose value a target can refuse."""


def admit(recipe: Recipe, *, has_data: bool, has_evaluation: bool, has_profile: bool) -> None:
    """Refuse a recipe that its target cannot run, or that needs samples and has none."""
    target = recipe.target_row
    every: list[Recipe | Rule] = [recipe, *recipe.rules]
    for choices in every:
        _check_target(choices, target)
        if not (has_data or has_profile):
            _check_works_without_data(choices, target)
    if has_data or has_evaluation:
        return
    if recipe.strict:
        raise InputError(
            "budget_needs_data",
            "A strict verdict cannot be reached without samples. Give a dataset, or leave `strict` "
            "out to get an unverified model.",
        )
    if has_budget(recipe):
        raise InputError(
            "budget_needs_data",
            "A budget cannot be checked without samples. Give a dataset, or leave the budget out "
            "to get an unverified model.",
        )
    if recipe.dump:
        raise InputError("dump_needs_data", "Tensors cannot be dumped without samples to run.")


def has_budget(recipe: Recipe) -> bool:
    """Say whether the user asked for a limit or a strict verdict, either of which needs samples."""
    return bool(recipe.strict or recipe.budget or any(output.budget for output in recipe.outputs))


def needs_labels(recipe: Recipe) -> bool:
    """Say whether any limit of the recipe rests on labels."""
    budgets = (recipe.budget, *(output.budget for output in recipe.outputs))
    return any(budget and budget.accuracy_drop is not None for budget in budgets)


def _check_target(choices: Recipe | Rule, target: Target) -> None:
    if choices.scheme == "float":
        _require("form", "float", sorted(target.forms), target)
    else:
        _require("scheme", choices.scheme, schemes_of(target), target)
    if isinstance(choices, Rule):
        _require("form", choices.form, sorted(target.forms), target)
    _require("symmetry", choices.symmetry, target.symmetries, target)
    if target.forms.intersection(BLOCK_FORMS):
        _require("block_size", choices.block_size, sorted(target.block_sizes), target)


def _require(field: str, value: object, accepted: Collection[object], target: Target) -> None:
    if value is not None and value not in accepted:
        release = f" in ONNX Runtime {target.runtime}" if target.runtime else ""
        raise InputError(
            _UNSUPPORTED[field],
            f"Target {target.name} cannot run {field} {value}{release}. "
            f"It can run: {', '.join(map(str, accepted))}.",
        )


def _check_works_without_data(choices: Recipe | Rule, target: Target) -> None:
    if choices.scheme and choices.scheme != "float" and SCHEMES[choices.scheme].needs_data:
        wanted = f"Scheme {choices.scheme}"
    elif isinstance(choices, Rule) and choices.form in STATIC_FORMS:
        wanted = f"Form {choices.form}"
    else:
        return
    free = [name for name in schemes_of(target) if not SCHEMES[name].needs_data]
    other_way = f", or name a scheme that needs none: {', '.join(free)}" if free else ""
    raise InputError(
        "data_required", f"{wanted} needs sample data. Give a dataset (--data){other_way}."
    )
