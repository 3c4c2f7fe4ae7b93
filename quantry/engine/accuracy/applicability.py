"""Refusing a limit that applies to no output, with a change to the recipe that works."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from quantry.catalog.metrics import METRICS
from quantry.engine.accuracy.fixes import Criteria, limits_of
from quantry.engine.accuracy.output_spec import OutputSpec
from quantry.engine.graph.name_patterns import matching
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.files.wording import recipe_fields
from quantry.schemas.recipe import default_budget

_OFFERED_AGREEMENT = 0.99  # what the manual suggests for a classifier


def applicable_specs(
    specs_of: Callable[[Criteria], list[OutputSpec]],
    outputs: Mapping[str, Array],
    criteria: Criteria,
) -> list[OutputSpec]:
    """Gives the outputs' specs. Raises `InputError` if a limit on decisions applies to none.

    A limit on floats is not refused, as the default budget has one whatever the outputs are.
    """
    specs = specs_of(criteria)
    for key, names in _unused_limits(specs, list(outputs), criteria):
        listed = ", ".join(map(repr, names[:5])) + (", …" if len(names) > 5 else "")
        message = (
            f"The `{key}` budget applies to none of the outputs ({listed}). "
            f"It needs {METRICS[key].needs}."
        )
        fix = None
        judged = {one.name: outputs[one.name] for one in specs if one.name in names}
        for purpose, fixed in _remedies(key, judged, criteria):
            with suppress(InputError):
                left = _unused_limits(specs_of(fixed), list(outputs), fixed)
                if not any(other in (key, "agreement") for other, _ in left):
                    fix = criteria.changes_to(fixed)
                    message += f" {purpose}, add {recipe_fields(**fix)} to your recipe."
                    break
        raise InputError("budget_not_applicable", message, fix)
    return specs


def _unused_limits(
    specs: Sequence[OutputSpec], names: list[str], criteria: Criteria
) -> Iterator[tuple[str, list[str]]]:
    """Each limit on decisions that applies to none of the outputs that it is for."""
    judged = {one.name for one in specs}
    budgets = [(criteria.budget, names)]
    for rule in criteria.rules:
        matched = matching(rule.name, names, "output")
        if rule.budget and judged.intersection(matched):
            budgets.append((rule.budget, matched))
    for budget, meant in budgets:
        used = {key for one in specs if one.name in meant for key in one.limits}
        for key in limits_of(budget):
            if METRICS[key].family != "power" and key not in used:
                yield key, meant


def _remedies(
    key: str, outputs: Mapping[str, Array], criteria: Criteria
) -> Iterator[tuple[str, Criteria]]:
    """Changes that may make the recipe usable. Those that keep the user's limit come first."""
    for name, values in outputs.items():
        if values.ndim and values.shape[-1] > 1:
            fixed = criteria.with_rule([name], class_axis=-1)
            yield f"If the last axis of {name!r} holds classes", fixed
    agreement = criteria.with_limit(key, {"agreement": _OFFERED_AGREEMENT})
    yield "To limit changed decisions instead", agreement
    yield "To limit the SQNR instead", criteria.with_limit(key, limits_of(default_budget("auto")))
