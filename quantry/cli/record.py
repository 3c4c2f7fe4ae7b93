"""`record`: samples from a program of the user's own."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from quantry.cli.terminal import say
from quantry.errors import InputError
from quantry.recording import MOST_MEGABYTES, MOST_SAMPLES, record_command, recorded_models
from quantry.reports.words import counted

_SIGNALLED = 128  # a shell adds this to the number of the signal that ended a command


def record(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program to run.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder for the samples.")],
    samples: Annotated[int, Option(help="The most runs to keep of each model.")] = MOST_SAMPLES,
    megabytes: Annotated[int, Option(help="The most to keep of each model.")] = MOST_MEGABYTES,
) -> None:
    """Run a Python program unchanged, and keep samples of what it feeds to ONNX Runtime."""
    before = set(output.glob("*/*.npz"))
    status = record_command(command, output, samples, megabytes)
    if is_new := bool(set(output.glob("*/*.npz")) - before):
        for name, count in recorded_models(output).items():
            say(f"Recorded {counted(count, 'sample')} in {output / name}")
        say(f"To use them, give a job `--data {shlex.quote(str(output))}`.")
    if status:
        raise Exit(status if status > 0 else _SIGNALLED - status)
    if not is_new:
        raise InputError(
            "nothing_recorded",
            "The command ran no session of ONNX Runtime that could be recorded. It must run one "
            "from Python, and without the options -I, -E or -S.",
        )
