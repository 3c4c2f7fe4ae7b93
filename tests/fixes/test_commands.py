"""Each fix that a command offers works as pasted."""

import pytest

from quantry.catalog import limits
from tests.cli.conftest import run  # noqa: F401  (a fixture)
from tests.fixes import of_files, of_options, of_outputs, of_recipes, of_tasks  # noqa: F401
from tests.fixes.cases import CASES
from tests.fixes.pasting import arguments_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.provoke.__name__)
def test_the_fix_works_as_pasted(case, run, monkeypatch):  # noqa: F811
    for name, limit in case.limits.items():
        monkeypatch.setattr(limits, name, limit)
    command = case.provoke()
    _, printed = run(*arguments_of(command))
    assert case.words in printed, printed
    message = printed[printed.rfind("\n", 0, printed.index(case.words)) + 1 :]
    status, printed = run(*arguments_of(case.paste(message, command)))
    assert status == 0 and case.words not in printed, printed
