"""The process that runs the engine on one task, whose file is its argument."""

import os
import sys
import threading
import traceback
from pathlib import Path

from quantry.errors import InputError, QuantryError
from quantry.lifetime import die_with_parent
from quantry.local import run_engine
from quantry.schemas.job import JobError
from quantry.schemas.task import OnProgress, Task
from workers.messages import Message


def main() -> None:
    die_with_parent()
    threading.Thread(target=_exit_when_abandoned, daemon=True).start()
    # Whatever a library prints goes to the log, and only messages go to the supervisor.
    with os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1) as supervisor:
        os.dup2(2, 1)
        lock = threading.Lock()

        def send(message: Message) -> None:
            with lock:
                supervisor.write(message.model_dump_json() + "\n")

        task = Task.model_validate_json(Path(sys.argv[1]).read_bytes())
        send(_last_word(task, lambda stage, share: send(Message(stage=stage, share=share))))


def _exit_when_abandoned() -> None:
    """The supervisor never writes to this pipe, so reading ends only when it has gone."""
    os.read(0, 1)
    os._exit(1)


def _last_word(task: Task, progress: OnProgress) -> Message:
    try:
        return Message(report=run_engine(task, progress).model_dump(mode="json"))
    except InputError as error:
        return Message(error=JobError(code=error.code, message=error.message, fault="input"))
    except QuantryError as error:
        return Message(error=JobError(code=error.code, message=error.message))
    except Exception as error:
        traceback.print_exc()
        message = f"The engine failed ({type(error).__name__}: {error}). The worker's log has more."
        return Message(error=JobError(code="internal_error", message=message))


if __name__ == "__main__":
    main()
