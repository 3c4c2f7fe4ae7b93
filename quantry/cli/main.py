"""The entry point of `quantry`, which lists its commands."""

import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from quantry.cli import commands, demo, inspection, jobs, keys, record, roles
from quantry.cli.failures import exit_statuses
from quantry.cli.terminal import outlasting_its_reader

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    commands.quantize,
    commands.profile,
    commands.compare,
    commands.partition,
    commands.conformance,
    inspection.inspect,
    record.record,
    demo.demo,
):
    app.command(rich_help_panel="Jobs")(command)
app.add_typer(jobs.app, name="jobs", rich_help_panel="The service")
for role in (roles.serve, roles.api, roles.worker, roles.agent):
    app.command(rich_help_panel="The service")(role)
app.add_typer(keys.app, name="keys", rich_help_panel="The service")


def _show_version(asked: bool) -> None:
    if asked:
        print(version("quantry"))
        raise typer.Exit


@app.callback()
def _quantry(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Quantize ONNX models, and prove the result on samples that it never saw."""


def main() -> None:
    """Run the command that the arguments name, and exit with its status."""
    # Being terminated cleans up as Ctrl-C does: drafts are removed, and a remote job is canceled.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout, sys.stderr = (
        one and outlasting_its_reader(one) for one in (sys.stdout, sys.stderr)
    )
    with exit_statuses():
        app()
