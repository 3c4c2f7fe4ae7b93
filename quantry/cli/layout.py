"""The pieces that summaries are made of."""

from collections.abc import Mapping, Sequence

from rich.table import Column, Table
from rich.text import Text

from quantry.cli.terminal import printable

VERDICT_STYLES = {"passed": "bold green", "failed": "bold red", "unverified": "bold yellow"}


def headline(verdict: str, summary: str) -> Text:
    return Text.assemble((f"{verdict.upper()}: ", VERDICT_STYLES[verdict]), printable(summary))


def table_of(subject: str, figures: Sequence[str]) -> Table:
    """Its last column is for notes."""
    columns = [Column(heading, justify="right") for heading in figures]
    return Table(Column(subject, overflow="fold"), *columns, "", box=None, pad_edge=False)


def counts(counted: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counted.items())


def some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
