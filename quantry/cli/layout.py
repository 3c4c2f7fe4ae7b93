"""The pieces that summaries are made of."""

from collections.abc import Sequence

from rich.table import Column, Table
from rich.text import Text

from quantry.reports.words import printable

_STYLES = {"passed": "bold green", "failed": "bold red", "regressed": "bold red"}


def style_of(verdict: str) -> str:
    return _STYLES.get(verdict, "bold yellow")


def headline(verdict: str, summary: str) -> Text:
    return Text.assemble((f"{verdict.upper()}: ", style_of(verdict)), printable(summary))


def labelled(label: str, fact: str) -> Text:
    return Text.assemble((f"{label:<9}", "bold"), printable(fact))


def table_of(subject: str, figures: Sequence[str]) -> Table:
    """Its last column is for notes."""
    columns = [Column(heading, justify="right") for heading in figures]
    return Table(Column(subject, overflow="fold"), *columns, "", box=None, pad_edge=False)
