"""The formats in which a report can be written, besides JSON."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from quantry.reports.html import html
from quantry.reports.junit import junit
from quantry.reports.markdown import markdown
from quantry.reports.outcome import Outcome

FormatName = Literal["junit", "markdown", "html"]

RENDERED_KINDS = ("quantize", "compare")
"""The kinds of job whose reports have these formats."""


class ReportFormat(NamedTuple):
    """How one format is rendered, served and saved."""

    render: Callable[[Outcome], str]
    media_type: str
    file: str


FORMATS: dict[FormatName, ReportFormat] = {
    "junit": ReportFormat(junit, "application/xml", "junit.xml"),
    "markdown": ReportFormat(markdown, "text/markdown", "summary.md"),
    "html": ReportFormat(html, "text/html", "report.html"),
}
