"""Jobs as a terminal shows them."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rich.table import Column, Table
from rich.text import Text

from quantry.cli.summary.layout import labelled, style_of
from quantry.cli.terminal import plain_console, say
from quantry.reports.outcome import title_of
from quantry.reports.words import one_line
from quantry.schemas.job import Job

_LONGEST_NAME = 40


def print_jobs(jobs: Sequence[Job]) -> None:
    """Print a table with one row for each job."""
    if not jobs:
        say("No jobs.")
        return
    ids = Column("Job", no_wrap=True, min_width=max(len(job.id) for job in jobs))
    table = Table(ids, "Kind", "Status", "Verdict", "Age", "Name", box=None, pad_edge=False)
    for job in jobs:
        name = "" if title_of(job) == job.id else one_line(title_of(job), _LONGEST_NAME)
        verdict = Text(job.verdict, style_of(job.verdict)) if job.verdict else "-"
        table.add_row(job.id, job.kind, _status(job), verdict, _age(job), name)
    plain_console().print(table)


def print_job(job: Job) -> None:
    """Print what is known of one job, a fact to a line."""
    console = plain_console()
    for label, fact in _facts(job):
        if fact:
            console.print(labelled(label, fact), soft_wrap=True)


def _facts(job: Job) -> Iterator[tuple[str, str | None]]:
    yield "Job", f"{job.id} ({job.kind})"
    yield "Name", job.name
    yield (
        "Status",
        _status(job) + (f", {job.stage}" if job.status == "running" and job.stage else ""),
    )
    yield "Awaits", job.waiting_for
    yield "Error", f"{job.error.message} [{job.error.code}]" if job.error else None
    yield "Reused", job.reused_from and f"the result of {job.reused_from}"
    for field, id in job.uploads().items():
        yield "Input", f"{field} {job.upload_names.get(field, '')} ({id})"
    tags = job.tags
    yield "Tags", ", ".join(map("=".join, tags.items()) if isinstance(tags, dict) else tags)
    yield "Created", f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"
    if job.started_at and job.finished_at:
        seconds = (job.finished_at - job.started_at).total_seconds()
        yield "Took", f"{seconds:.1f} s" + (f" on {job.worker}" if job.worker else "")
    yield "Files", ", ".join(artifact.name for artifact in job.artifacts)


def _status(job: Job) -> str:
    return f"running {job.progress:.0%}" if job.status == "running" else job.status


def _age(job: Job) -> str:
    seconds = max(0, int((datetime.now(UTC) - job.created_at).total_seconds()))
    units = (("d", 86_400), ("h", 3600), ("m", 60))
    return next(
        (f"{seconds // size}{unit}" for unit, size in units if seconds >= size), f"{seconds}s"
    )
