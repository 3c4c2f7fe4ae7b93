"""Everything that `quantry` exports is documented in full."""

import inspect
import re

import pytest
from pydantic import BaseModel

import quantry

EXPORTS = {name: getattr(quantry, name) for name in quantry.__all__}
CLASSES = {name: each for name, each in EXPORTS.items() if inspect.isclass(each)}
MODELS = {name: each for name, each in CLASSES.items() if issubclass(each, BaseModel)}
MEMBERS = {
    f"{name}.{member}": value
    for name in ("Client", "Session")
    for member, value in inspect.getmembers(EXPORTS[name])
    if not member.startswith("_")
}
DOCUMENTED = EXPORTS | MEMBERS
FUNCTIONS = {name: each for name, each in DOCUMENTED.items() if inspect.isroutine(each)}
CONSTRUCTORS = {name: EXPORTS[name] for name in ("Client", "Session", "QuantryError")}
CALLABLES = FUNCTIONS | CONSTRUCTORS
FRAGMENT = re.compile(r"(It|Its|Of|As|For|The same|None where)\b")


def section(documented, title):
    found = re.search(rf"^{title}:\n((?: {{4}}.*\n?)+)", inspect.getdoc(documented), re.MULTILINE)
    return found[1] if found else ""


def entries(documented, title):
    return re.findall(r"^ {4}\**(\w+): \S", section(documented, title), re.MULTILINE)


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_first_line_is_a_sentence_that_stands_alone(name):
    first = DOCUMENTED[name].__doc__.partition("\n")[0]
    assert first[0].isupper() and first.endswith(".") and not FRAGMENT.match(first)


@pytest.mark.parametrize("name", CALLABLES)
def test_every_argument_is_explained_in_order(name):
    arguments = [each for each in inspect.signature(CALLABLES[name]).parameters if each != "self"]
    assert entries(CALLABLES[name], "Args") == arguments


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_is_explained_if_there_is_one(name):
    has_result = inspect.signature(FUNCTIONS[name]).return_annotation is not None
    assert bool(section(FUNCTIONS[name], "Returns")) == has_result


@pytest.mark.parametrize("name", sorted(CALLABLES.keys() - {"Client.close", "QuantryError"}))
def test_the_errors_that_are_named_are_exported(name):
    errors = entries(CALLABLES[name], "Raises")
    assert errors and all(issubclass(CLASSES[error], quantry.QuantryError) for error in errors)


def test_every_keyword_of_a_job_is_named():
    from quantry.api.job_options import JobKeywords

    for kind in ("quantize", "compare", "profile", "partition", "conformance"):
        assert all(f"`{key}`" in EXPORTS[kind].__doc__ for key in JobKeywords.__annotations__)


@pytest.mark.parametrize("name", MODELS)
def test_every_field_of_an_exported_record_is_described(name):
    shown = {key: field for key, field in MODELS[name].model_fields.items() if not field.exclude}
    assert [key for key, field in shown.items() if not field.description] == []
