"""The manual's generated tables follow the catalog."""

import subprocess
import sys
from dataclasses import replace

import pytest

from quantry.catalog.forms import FORMS
from quantry.catalog.manual import TABLES, operators_page, stale_pages, with_current_tables
from tests.harness import ROOT

DOCS = ROOT / "docs"
START, END = "<!-- generated: forms -->\n", "<!-- end of generated section -->\n"
COMMAND = [sys.executable, "-m", "quantry.catalog.manual"]


def test_no_page_is_stale():
    stale = [path.name for path in stale_pages(DOCS)]
    assert not stale, "Run: python -m quantry.catalog.manual docs"


def test_each_table_is_in_the_manual_once():
    manual = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    assert [name for name in TABLES if manual.count(f"<!-- generated: {name} -->\n") != 1] == []


def test_a_new_row_makes_its_page_stale(monkeypatch):
    row = replace(FORMS["w4"], name="w3", description="Three | bits")
    monkeypatch.setitem(FORMS, "w3", row)
    (text,) = stale_pages(DOCS).values()
    assert "| `w3` | Three \\| bits | 4-bit, one scale per block | float32 |\n" in text


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (f"{START}Prose.\n", "has no end"),
        (f"{START}Prose.\n{START}{END}", "has no end"),
        (f"<!-- generated: froms -->\n{END}", "no table 'froms'"),
    ],
)
def test_a_broken_marker_is_refused(page, cause):
    with pytest.raises(ValueError, match=cause):
        with_current_tables(page)


@pytest.mark.slow
def test_the_command_rewrites_only_the_generated_sections(tmp_path):
    page, operators = tmp_path / "page.md", tmp_path / "operators.md"
    page.write_text(f"Before…\n{START}| stale |\n{END}After.\n", encoding="utf-8")
    operators.write_text("Stale.")
    subprocess.run([*COMMAND, tmp_path], check=True)
    expected = f"Before…\n{START}\n{TABLES['forms']()}\n{END}After.\n"
    assert page.read_text(encoding="utf-8") == expected
    assert operators.read_text() == subprocess.check_output(COMMAND, text=True) == operators_page()
