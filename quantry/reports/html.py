"""The whole report as one page, with no script and nothing to fetch."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from quantry.catalog.metrics import OUTPUT_METRICS
from quantry.reports import figures, plots, task, words
from quantry.reports.limits import limit_rows
from quantry.reports.outcome import Mishap, Outcome
from quantry.schemas.report import Layer

_STYLE = files("quantry.reports").joinpath("page/style.css").read_text("utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; media-src data:; "
    "base-uri 'none'; form-action 'none'"
)
"""The content security policy: its own style sheet, pictures and sounds, and nothing else."""

_MOST_HISTOGRAMS = 12
"""Three rows of the page's grid, which is four wide."""


def _as_text(value: object) -> object:
    """Spell out control characters in plain strings, but not in the templates' own markup."""
    return words.printable(value) if type(value) is str else value


_PAGES = Environment(
    loader=PackageLoader("quantry.reports", "page"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.globals.update(
    policy=POLICY,
    style=_STYLE,
    words=words,
    figures=figures,
    plots=plots,
    task=task,
    metrics=OUTPUT_METRICS,
)


def html(outcome: Outcome) -> str:
    """Render a job's outcome as one HTML page."""
    if isinstance(outcome, Mishap):
        return _PAGES.get_template("frame.html").render(
            name=outcome.name,
            status="error",
            summary=f"{outcome.message} [{outcome.code}]",
            remedy=outcome.remedy,
        )
    report = outcome.report
    return _PAGES.get_template("report.html").render(
        name=outcome.name,
        status=outcome.status,
        summary=outcome.summary,
        report=report,
        changes=outcome.changes,
        limits=limit_rows(report),
        noisiest=_noisiest(report.layers),
    )


def _noisiest(layers: list[Layer]) -> list[Layer]:
    drawn = [layer for layer in layers if layer.histogram and layer.sqnr_db is not None]
    return sorted(drawn, key=lambda layer: layer.sqnr_db or 0)[:_MOST_HISTOGRAMS]
