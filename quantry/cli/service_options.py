"""The options that say where a job runs, and how a service files it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from quantry.api.job_options import JobKeywords, Tags
from quantry.api.local import LocalRunner
from quantry.api.runner import JobRunner
from quantry.cli.terminal import progress_bar, say
from quantry.hosting.lifetime import prompt_interrupts
from quantry.schemas.job import Job


def _option(*names: str, **settings: Any) -> Any:
    return Option(*names, rich_help_panel="On a service", **settings)


@dataclass(frozen=True)
class ServiceOptions:
    """Whether a service does the work, and how it records the job."""

    url: Annotated[
        str | None,
        _option(envvar="QUANTRY_URL", help="The service that does the work, not this process."),
    ] = None
    name: Annotated[str | None, _option(help="The job's name, also in its reports.")] = None
    tags: Annotated[
        list[str] | None, _option("--tag", help="A label or KEY=VALUE; may be repeated.")
    ] = None
    no_reuse: Annotated[
        bool, _option("--no-reuse", help="Run it even if an identical job has a result.")
    ] = False
    webhook: Annotated[str | None, _option(metavar="URL", help="Called when it ends.")] = None

    @contextmanager
    def open(self, report: Path | None) -> Iterator[tuple[JobRunner, JobKeywords]]:
        """Yield what runs the job and the keywords to give it, and show progress meanwhile."""
        jobs: list[Job] = []

        def announce(job: Job) -> None:
            if not jobs:
                say(f"Job {job.id}")
            jobs.append(job)

        with ExitStack() as stack:
            runner: JobRunner
            if self.url:
                from quantry.client import Client

                runner = stack.enter_context(Client(self.url))
            else:
                runner = LocalRunner()
                stack.enter_context(prompt_interrupts())
            yield (
                runner,
                {
                    "report": report,
                    "progress": stack.enter_context(progress_bar()),
                    "name": self.name,
                    "tags": _tags(self.tags or []),
                    "reuse": not self.no_reuse,
                    "webhook": self.webhook,
                    "on_job": announce,
                },
            )
        if jobs and jobs[-1].reused_from:
            print(f"Reused the result of {jobs[-1].reused_from}; --no-reuse runs it afresh.")


def _tags(given: list[str]) -> Tags:
    """Read tags as keys with values if all of them are, and otherwise as labels.

    A filter finds `KEY=VALUE` either way.
    """
    pairs = dict(tag.split("=", 1) for tag in given if "=" in tag)
    return pairs if given and len(pairs) == len(given) else given
