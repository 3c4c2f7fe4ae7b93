import pytest

from quantry import InputError
from quantry.cli.options import build_recipe


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_options_override_the_files_fields_one_by_one(tmp_path, encoding):
    file = tmp_path / "recipe.json"
    file.write_text('{"scheme": "w8", "goal": "size", "budget": {"kl": 1, "cosine": 0}}', encoding)
    recipe = build_recipe(file, ["cosine = 0.5", "sqnr_db=0,agreement=1"], scheme="w4", goal=None)
    assert recipe.model_dump(exclude_unset=True) == {
        "scheme": "w4",
        "goal": "size",
        "budget": {"kl": 1, "cosine": 0.5, "sqnr_db": 0, "agreement": 1},
    }


def test_no_budget_stays_unset():
    assert build_recipe(None, None, scheme=None).model_fields_set == set()


@pytest.mark.parametrize(
    ("text", "words"),
    [('{"scheme": "w8", "scheme": "w4"}', "two values"), ('{"budget": {"kl": NaN}}', "finite")],
)
def test_an_ambiguous_recipe_is_refused(tmp_path, text, words):
    (tmp_path / "recipe.json").write_text(text)
    with pytest.raises(InputError, match=words):
        build_recipe(tmp_path / "recipe.json")
