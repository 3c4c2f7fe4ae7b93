"""The process in which a service inspects a model: it reads a task and writes its inspection."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from quantry.schemas.task import Task


def main() -> None:
    with suppress(OSError):  # when memory runs out, Linux should take this and not the API
        Path("/proc/self/oom_score_adj").write_text("1000")
    task = Task.model_validate_json(sys.stdin.buffer.read())
    # Whatever a runtime prints goes to the log, and only the inspection goes to the service.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as service:
        os.dup2(2, 1)
        from quantry.engine.jobs.inspection import inspect

        service.write(inspect(task).model_dump_json())


if __name__ == "__main__":
    main()
