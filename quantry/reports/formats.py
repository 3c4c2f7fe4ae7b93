"""The forms that a report takes besides JSON."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from quantry.reports.html import html
from quantry.reports.junit import junit
from quantry.reports.markdown import markdown
from quantry.reports.outcome import Outcome

FormatName = Literal["junit", "markdown", "html"]

RENDERED_KINDS = ("quantize", "compare")
"""The kinds of job whose reports have these forms."""


class Format(NamedTuple):
    render: Callable[[Outcome], str]
    media_type: str
    file: str


FORMATS: dict[FormatName, Format] = {
    "junit": Format(junit, "application/xml", "junit.xml"),
    "markdown": Format(markdown, "text/markdown", "summary.md"),
    "html": Format(html, "text/html", "report.html"),
}
