"""The process in which a service inspects a model: it reads a task and writes its inspection."""

import sys

from quantry.hosting.child_process import be_killed_first, pipe_to_parent
from quantry.schemas.task import Task


def main() -> None:
    be_killed_first()
    task = Task.model_validate_json(sys.stdin.buffer.read())
    with pipe_to_parent() as service:
        from quantry.engine.jobs.inspection import inspect

        service.write(inspect(task).model_dump_json())


if __name__ == "__main__":
    main()
