"""The list of commands, and how an error becomes a message and an exit status."""

import signal
import sys
import traceback
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from quantry.cli import demo, jobs, roles
from quantry.cli.terminal import printable
from quantry.errors import InputError, QuantryError

BAD_INPUT = 2
OTHER_FAILURE = 3

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (jobs.quantize, jobs.profile, jobs.compare, demo.demo):
    app.command(rich_help_panel="Jobs")(command)
for role in (roles.serve, roles.api, roles.worker):
    app.command(rich_help_panel="The service")(role)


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
    # Being terminated cleans up as Ctrl-C does: drafts are removed, and a remote job is canceled.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except QuantryError as error:
        status = BAD_INPUT if isinstance(error, InputError) else OTHER_FAILURE
        _fail(f"{error.message} [{error.code}]", status)
    except OSError as error:
        _fail(str(error), OTHER_FAILURE)
    except Exception:
        # Left alone, Python would exit with 1, which means a missed budget.
        traceback.print_exc()
        _fail("This is a bug in Quantry. Please report it with the lines above.", OTHER_FAILURE)


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
