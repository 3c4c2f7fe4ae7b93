import json

import pytest
from pydantic import ValidationError

from quantry.schemas.recipe import Recipe
from quantry.schemas.recipe_limits import MOST_RULES
from quantry.schemas.report import Candidate


def rule_after_dumps(**fields):
    """The rule as given, and as it comes back from each way that a recipe is stored or sent."""
    recipe = Recipe.model_validate({"outputs": [{"name": "y", **fields}]})
    dumps = [recipe.model_dump_json(exclude_unset=unset) for unset in (False, True)]
    rules = [one.outputs[0] for one in (recipe, *map(Recipe.model_validate_json, dumps))]
    found = {json.dumps([rule.class_axis, rule.threshold, rule.mask]) for rule in rules}
    assert len(found) == 1
    return found.pop()


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "[null, null, null]"),
        ({"mask": None}, "[null, null, false]"),
        ({"class_axis": None, "threshold": None, "mask": False}, "[false, false, false]"),
        ({"class_axis": 0, "threshold": 0, "mask": "m"}, '[0, 0.0, "m"]'),
        (dict.fromkeys(["ignore", "budget", "class_axis", "mask", "boxes"]), "[null, null, null]"),
    ],
)
def test_a_guess_that_is_turned_off_stays_off_and_no_other_does(fields, expected):
    assert rule_after_dumps(**fields) == expected


@pytest.mark.parametrize(
    "recipe",
    [
        {"rules": [None] * (MOST_RULES + 1)},
        {"outputs": [None] * 1001},
        {"dump": ["x" * 70_000]},
        {"benchmark": {"shapes": {"x": [None] * 65}}},
    ],
)
def test_a_recipe_past_a_limit_is_refused_before_its_items_are_read(recipe):
    with pytest.raises(ValidationError, match="the limit is") as refusal:
        Recipe.model_validate(recipe)
    assert refusal.value.error_count() == 1


def test_a_stored_report_opens_with_a_recipe_past_the_limits():
    recipe = {"dump": ["x"] * 1001}
    fields = {"name": "c", "forms": {}, "sqnr_db": 1, "within_budget": True, "bytes": 1}
    stored = json.dumps(fields | {"recipe": recipe})
    assert len(Candidate.model_validate_json(stored).recipe.dump) == 1001
    with pytest.raises(ValidationError):
        Recipe.model_validate(recipe)
