import pytest

from quantry.errors import InputError
from quantry.schemas.admission import admit
from quantry.schemas.recipe import Recipe


def refusal(recipe, data=True, evaluation=False, profile=False):
    try:
        request = Recipe.model_validate(recipe)
        admit(request, has_data=data, has_evaluation=evaluation, has_profile=profile)
    except InputError as error:
        return error.message
    return None


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        ({"target": "cuda", "scheme": "int8"}, "It can run: auto, w8, w4, fp16."),
        (
            {"target": "nnapi", "rules": [{"op": "Conv", "scheme": "w4"}]},
            "auto, int8, int8-static.",
        ),
        ({"target": "qnn", "rules": [{"op": "Conv", "scheme": "float"}]}, "int16, static."),
        ({"target": "tensorrt", "symmetry": "asymmetric"}, "symmetric, power-of-two."),
        ({"target": "tensorrt", "scheme": "w4", "block_size": 32}, "64, 128."),
    ],
)
def test_what_a_target_cannot_run_is_refused_naming_what_it_can(recipe, said):
    assert refusal(recipe).endswith(said)


def test_calibrated_schemes_need_data_or_a_profile():
    assert "int8-dynamic, w8, w4, w2, fp16" in refusal({}, data=False)
    assert refusal({"scheme": "w4", "rules": [{"op": "Conv", "form": "static"}]}, data=False)
    assert refusal({"scheme": "int8"}, data=False, profile=True) is None
    assert refusal({"scheme": "w4"}, data=False) is None


def test_a_budget_needs_samples():
    recipe = {"scheme": "w4", "budget": {"sqnr_db": 10}}
    assert "cannot be checked" in refusal(recipe, data=False)
    assert refusal(recipe, data=False, evaluation=True) is None
