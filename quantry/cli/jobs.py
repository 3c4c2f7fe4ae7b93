"""`jobs`: looking at, following and canceling the jobs of a service."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from quantry.api.destinations import save_text, staged_folder
from quantry.api.runner import save_report
from quantry.cli.options import with_groups
from quantry.cli.summary import conclude, print_summary
from quantry.cli.summary.job import print_job, print_jobs
from quantry.cli.terminal import progress_bar, say
from quantry.reports.formats import FORMATS
from quantry.reports.outcome import Result, title_of
from quantry.schemas.job import MODEL_FILE, MODEL_ZIP, Job, Status
from quantry.schemas.report import Report, Verdict
from quantry.schemas.task import JobKind

if TYPE_CHECKING:
    from quantry.client import Client

_DEFAULT_URL = "http://127.0.0.1:8000"

Id = Annotated[str, Argument(metavar="JOB", help="The job's id.")]
Json = Annotated[bool, Option("--json", help="Print JSON, as the API gives it.")]
Url = Annotated[
    str | None, Option(envvar="QUANTRY_URL", help=f"The service. By default {_DEFAULT_URL}.")
]

app = typer.Typer(help="List, show, watch, cancel and download the jobs of a service.")


@dataclass(frozen=True)
class Listing:
    """The filters and the format of a list of jobs."""

    status: Annotated[Status | None, Option(help="Only jobs in this state.")] = None
    kind: Annotated[JobKind | None, Option(help="Only jobs of this kind.")] = None
    verdict: Annotated[Verdict | None, Option(help="Only jobs with this verdict.")] = None
    model: Annotated[str | None, Option(metavar="ID", help="Only jobs on this model.")] = None
    tag: Annotated[str | None, Option(help="A label, or KEY=VALUE.")] = None
    name: Annotated[str | None, Option(help="Part of the job's or its model's name.")] = None
    limit: Annotated[int, Option(min=0, help="The most to list; 0 for all.")] = 20
    as_json: Json = False


@app.callback(invoke_without_command=True)
@with_groups
def _bare(context: typer.Context, listing: Listing, url: Url = None) -> None:
    if context.invoked_subcommand is None:
        _list(context, listing, url)
    elif listing != Listing():
        context.fail(f"Put the options after `{context.invoked_subcommand}`.")


def _list(context: typer.Context, listing: Listing, url: Url = None) -> None:
    """List jobs, newest first. `quantry jobs` alone does the same."""
    filters = dict(vars(listing))
    limit, as_json = filters.pop("limit") or None, filters.pop("as_json")
    with _connect(context, url) as client:
        found = client.jobs(**filters)
        jobs = list(itertools.islice(found, limit))
        if as_json:
            print(json.dumps([_fields(job) for job in jobs], indent=2))
            return
        print_jobs(jobs)
        if next(found, None):
            say(f"These are the newest {limit}. --limit 0 lists all.")


app.command("list")(with_groups(_list))


@app.command()
def show(context: typer.Context, id: Id, as_json: Json = False, url: Url = None) -> None:
    """Show a job as it stands, and its report if it has one."""
    with _connect(context, url) as client:
        job = client.job(id)
        if as_json:
            print(json.dumps(_fields(job), indent=2))
            return
        print_job(job)
        if job.status == "succeeded":
            print()
            print_summary(client.report(job))


@app.command()
def watch(context: typer.Context, id: Id, url: Url = None) -> None:
    """Follow a job to its end, and exit as its own command would. Ctrl-C leaves it running."""
    from quantry.client.whole_jobs import require_success

    with _connect(context, url) as client:
        with progress_bar() as progress:
            job = client.wait(id, progress)
        require_success(job)
        conclude(client.report(job))


@app.command()
def cancel(context: typer.Context, id: Id, url: Url = None) -> None:
    """Cancel a job. One that has ended stays as it is."""
    with _connect(context, url) as client:
        job = client.cancel(id)
    print(f"{job.id} {'is canceled' if job.status == 'canceled' else f'had already {job.status}'}.")


@app.command()
def download(
    context: typer.Context,
    id: Id,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder. By default one named as the job.")
    ] = None,
    url: Url = None,
) -> None:
    """Save a job's model or other files, and its report in every format."""
    with _connect(context, url) as client:
        job = client.job(id)
        report, folder = client.report(job), output or Path(id)
        with staged_folder(folder, [], []) as draft:
            for artifact in job.artifacts:
                if artifact.name == MODEL_ZIP:
                    client.download_model(job, draft / MODEL_FILE)
                else:
                    client.download(job, artifact.name, draft / artifact.name)
            save_report(report, draft / "report.json")
            if isinstance(report, Report):
                for form in FORMATS.values():
                    save_text(form.render(Result(title_of(job), report)), draft / form.file)
            written = sorted(file.name for file in draft.iterdir())
    for name in written:
        say(f"Wrote {folder / name}")


@contextmanager
def _connect(context: typer.Context, url: str | None) -> Iterator["Client"]:
    """Open a client. `--url` may stand before or after the command, and outranks the variable."""
    from quantry.client import Client

    source = context.get_parameter_source("url")
    if context.parent and not (source and source.name == "COMMANDLINE"):
        url = context.parent.params.get("url") or url
    with Client(url or _DEFAULT_URL) as client:
        yield client


def _fields(job: Job) -> object:
    return job.model_dump(mode="json", warnings=False)
