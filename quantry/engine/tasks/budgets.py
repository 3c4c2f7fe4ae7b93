"""A recipe's budget under a task: the limits that the task measures, and those on outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from quantry.catalog.metrics import METRICS
from quantry.catalog.tasks import TaskRow
from quantry.engine.accuracy.fixes import limits_of
from quantry.errors import InputError
from quantry.files.wording import recipe_fields
from quantry.schemas.outputs import Budget
from quantry.schemas.recipe import Recipe


@dataclass(frozen=True)
class TaskBudget:
    """The limits of one job."""

    whole: Budget
    own: Mapping[str, float]
    implied: Mapping[str, float]
    on_outputs: Budget
    default: Budget

    @classmethod
    def of(cls, row: TaskRow, recipe: Recipe) -> "TaskBudget":
        """Raises `InputError` for a limit that the task cannot check."""
        usual = row.default if recipe.spends_budget else row.collapse
        default = Budget(**usual) if usual else recipe.usual_budget
        limits = limits_of(whole := recipe.budget or default)
        own = {key: limit for key, limit in limits.items() if key in row.metrics}
        rest = {key: limit for key, limit in limits.items() if key not in own}
        unfit = [key for key in rest if METRICS[key].family == "task" or not row.output_metrics]
        if unfit:
            kept = {key: limit for key, limit in limits.items() if key not in unfit}
            fix = {"budget": dict.fromkeys(unfit) | (kept or limits_of(default))}
            keys = ", ".join(f"`{key}`" for key in row.metrics or row.output_metrics)
            raise InputError(
                "budget_not_applicable",
                f"The `{unfit[0]}` budget does not apply to the task {row.name}, which is measured "
                f"by {keys}. Put {recipe_fields(**fix)} in the recipe.",
                fix,
            )
        guards = row.collapse.items() if limits else ()
        implied = {key: limit for key, limit in guards if key in row.metrics and key not in own}
        return cls(whole, own, implied, Budget(**rest), default)
