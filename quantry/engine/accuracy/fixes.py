"""The changes to a recipe that messages offer, which work when they are pasted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from quantry.engine.graph.name_patterns import literally
from quantry.schemas.outputs import Budget, OutputRule


@dataclass(frozen=True)
class Criteria:
    """The fields of a recipe that say how its outputs are judged."""

    budget: Budget
    rules: Sequence[OutputRule]
    covered: Collection[str] | None = None
    """Under a task, these are the outputs that its own metrics vouch for."""

    def with_rule(self, names: Sequence[str], **fields: Any) -> "Criteria":
        """These criteria with one more rule for each of the outputs."""
        added = [OutputRule(name=literally(name), **fields) for name in names]
        return replace(self, rules=[*self.rules, *added])

    def with_limit(self, key: str, instead: Mapping[str, float]) -> "Criteria":
        """These criteria with other limits in every budget that limits `key`."""

        def changed(budget: Budget) -> Budget:
            limits = limits_of(budget)
            return budget if limits.pop(key, None) is None else Budget(**{**instead, **limits})

        rules = [
            rule.model_copy(update={"budget": changed(rule.budget)}) if rule.budget else rule
            for rule in self.rules
        ]
        return replace(self, budget=changed(self.budget), rules=rules)

    def changes_to(self, fixed: "Criteria") -> dict[str, Any]:
        """Gives whole fields, so that they may replace the recipe's or be merged with them."""
        fields: dict[str, Any] = {}
        if fixed.budget != self.budget:
            fields["budget"] = dict.fromkeys(limits_of(self.budget)) | limits_of(fixed.budget)
        if list(fixed.rules) != list(self.rules):
            fields["outputs"] = [
                rule.model_dump(mode="json", exclude_none=True) for rule in fixed.rules
            ]
        return fields


def limits_of(budget: Budget | None) -> dict[str, float]:
    """The limits that a budget sets, by metric."""
    return budget.model_dump(exclude_none=True) if budget else {}
