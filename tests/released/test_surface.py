"""Whatever a release offered is still there. A release's folder is never edited."""

import ast
import importlib
import re
from functools import cache
from pathlib import Path

import pytest

from tests.harness import ROOT
from tests.released.surface import surface

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/surface.txt"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def lines(file):
    return set(file.read_text(encoding="utf-8").splitlines())


@cache
def words_in_the_source():
    """Every string of one word, with each way to fill a template such as `{key}_recognised`."""
    words = set()
    for package in ("quantry", "service", "workers"):
        for file in (ROOT / package).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(file.read_bytes())))
            texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant))
            own = {text for text in texts if re.fullmatch(r"[\w-]+", text)}
            words |= own
            for node in nodes:
                if isinstance(node, ast.JoinedStr) and len(node.values) == 2:
                    first, second = node.values
                    if isinstance(second, ast.Constant) and second.value in own:
                        words |= {word + second.value for word in own}
                    if isinstance(first, ast.Constant) and first.value in own:
                        words |= {first.value + word for word in own}
    return words


def test_there_is_a_release():
    assert RELEASES


@each_release
def test_names_commands_variables_routes_and_fields_remain(release):
    assert sorted(lines(release / "surface.txt") - surface()) == []


@pytest.mark.slow
@each_release
@pytest.mark.parametrize("kind", ["codes", "steps"])
def test_the_codes_of_errors_and_warnings_and_the_steps_of_layers_remain(release, kind):
    assert sorted(lines(release / f"{kind}.txt") - words_in_the_source()) == []


@pytest.mark.parametrize(
    ("module", "name"),
    [("quantry.example", "write_example"), ("quantry.catalog.manual", "operators_page")],
)
def test_modules_that_the_manual_and_the_examples_named_remain(module, name):
    assert callable(getattr(importlib.import_module(module), name))
