"""What a process does first when it runs the engine or a runtime for its parent."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TextIO


def pipe_to_parent() -> TextIO:
    """Take standard output for answers alone. Whatever a runtime prints then goes to the log."""
    pipe = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    return pipe


def be_killed_first() -> None:
    """When memory runs out, have Linux kill this process and not its parent."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
