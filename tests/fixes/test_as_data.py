"""An error's fix is data, which every place that shows the error offers in its own terms."""

import html
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import quantry
from quantry.reports.formats import FORMATS
from quantry.reports.outcome import Mishap
from quantry.schemas.fixes import with_fix
from tests.fixes.cases import covers
from tests.fixes.pasting import shell

BUDGET = {"scheme": "w8", "budget": {"accuracy_drop": 0.5}}


def test_python_gets_it_in_process_and_from_a_service(client, small, tmp_path):
    for runner in (quantry, client):
        job = small.model, tmp_path / "out.onnx"
        with pytest.raises(quantry.InputError) as raised:
            runner.quantize(*job, data=small.data, recipe=BUDGET)
        report = runner.quantize(*job, data=small.data, recipe=with_fix(BUDGET, raised.value.fix))
        assert report.recipe.budget.model_dump(exclude_none=True) == {"agreement": 0.99}


@pytest.mark.slow
@covers("The text after --set")
def test_the_terminal_offers_an_option_that_works(words, small, tmp_path):
    files = f"{small.model} --data {small.data} -o {tmp_path}/out.onnx --markdown {tmp_path}/out.md"
    command = f"quantry quantize {files} --scheme w8 --budget accuracy_drop=0.5"
    option = shell(f"{command} 2>&1; test $? = 2").partition("add this to the command: ")[2].strip()
    assert f"```sh\n{option}\n```" in (tmp_path / "out.md").read_text()
    assert "Agreement" in shell(f"{command} {option}; test $? != 2")
    assert "should hold a recipe" in shell(f"{command} --set '[1]' 2>&1; test $? = 2")


@pytest.mark.parametrize("name", FORMATS)
def test_each_export_offers_it_with_names_that_stay_text(name):
    fix = {"inputs": [{"name": "a'\n```<b>$(x)", "fill": "zeros"}]}
    mishap = Mishap("job", "missing_inputs", "It lacks an input.", fix)
    text = FORMATS[name].render(mishap)
    assert mishap.remedy in html.unescape(text) and "\n```<b>" not in text
    assert shlex.split(mishap.remedy)[0] == "--set" and len(shlex.split(mishap.remedy)) == 2


names = st.sampled_from("abc")


@given(st.lists(names), st.lists(names), st.dictionaries(names, st.none() | st.integers()))
def test_a_fix_keeps_what_it_does_not_name_and_can_be_applied_twice(old, new, limits):
    recipe, fix = {"rules": old, "budget": {"a": 1, "z": 2}}, {"rules": new, "budget": limits}
    once = with_fix(recipe, fix)
    assert once == with_fix(once, fix)
    assert set(once["rules"]) == {*old, *new} and once["budget"]["z"] == 2
    assert {key: once["budget"].get(key) for key in limits} == limits
