"""The pieces that summaries are made of."""

from collections.abc import Sequence

from rich.table import Column, Table
from rich.text import Text

from quantry.reports.words import printable

MOST_ROWS = 10
"""The rows of a table that are printed. A judgement: a summary should fit one screen."""

_STYLES = {"passed": "bold green", "failed": "bold red", "regressed": "bold red"}


def style_of(verdict: str) -> str:
    """Give the colour in which a verdict is printed."""
    return _STYLES.get(verdict, "bold yellow")


def headline(verdict: str, summary: str) -> Text:
    """Make a summary's first line: the verdict in colour, and then the report's sentence."""
    return Text.assemble((f"{verdict.upper()}: ", style_of(verdict)), printable(summary))


def labelled(label: str, fact: str) -> Text:
    """Make a line with a bold label, padded so that the facts line up."""
    return Text.assemble((f"{label:<9}", "bold"), printable(fact))


def table_of(subject: str, figures: Sequence[str]) -> Table:
    """Make a table with a column of names, columns of figures, and a last one for notes."""
    columns = [Column(heading, justify="right") for heading in figures]
    return Table(Column(subject, overflow="fold"), *columns, "", box=None, pad_edge=False)
