"""Writing to a terminal, where names from a model must stay text."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from quantry.schemas.task import OnProgress


def printable(text: str) -> str:
    """The text with its control characters spelled out, line breaks aside."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def plain_console(*, stderr: bool = False) -> Console:
    terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if terminal else 120
    )


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """A bar on a terminal, and a line for each stage in a log."""
    console = plain_console(stderr=True)
    if not console.is_terminal:
        seen: set[str] = set()

        def log(stage: str, share: float) -> None:
            if stage not in seen:
                seen.add(stage)
                say(f"{share:4.0%} {stage}")

        yield log
        return
    stage_column = TextColumn("{task.description:<18}", markup=False)
    columns = (stage_column, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("start", total=1)
        yield lambda stage, share: bar.update(task, description=printable(stage), completed=share)
