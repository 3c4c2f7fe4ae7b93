"""Writing to a terminal, where names from a model must stay text."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from quantry.reports.words import one_line, printable
from quantry.schemas.task import OnProgress

_LONGEST_STAGE = 60
"""A judgement: it leaves the bar some room on a line of 80 to 100 characters."""


class _Pipe(io.FileIO):
    """A file that discards what is written once its reader has gone."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def outlasting_its_reader(stream: TextIO) -> TextIO:
    """Wrap a standard stream so that a closed pipe is not an error.

    Otherwise `| head` would end the command with 1, which means a failed verdict.
    """
    if stream not in (sys.__stdout__, sys.__stderr__):
        return stream  # a caller's own, which may have no file behind it
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, "backslashreplace", line_buffering=True)


def plain_console(*, stderr: bool = False) -> Console:
    """Make a console that reads no markup or emoji codes into the text that it prints."""
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else 120
    )


def say(line: str) -> None:
    """Print a line on standard error, with its control characters spelled out."""
    print(printable(line), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """Show progress: a bar on a terminal, or in a log a line for each stage and upload quarter."""
    console = plain_console(stderr=True)
    if not console.is_terminal:
        seen: set[tuple[str, int]] = set()

        def log(stage: str, share: float) -> None:
            step = (stage, int(share * 4) if stage.startswith("upload ") else 0)
            if step not in seen:
                seen.add(step)
                say(f"{share:4.0%} {stage}")

        yield log
        return
    stage_column = TextColumn("{task.description:<18}", markup=False)
    columns = (stage_column, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("start", total=1)

        def move(stage: str, share: float) -> None:
            # A bar that is once full stops its clock, and each upload fills it.
            bar.update(task, description=one_line(stage, _LONGEST_STAGE), completed=share * 0.999)

        yield move
