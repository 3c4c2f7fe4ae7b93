"""The process that runs a device for a step. It has no credentials, as a job's engine has none.

Each line of its input names a call in its folder. It puts the answer there, and writes a line.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from quantry.agent.answering import Answerer
from quantry.engine.devices.registry import get_device
from quantry.hosting.child_process import pipe_to_parent
from quantry.hosting.lifetime import die_with_parent

_CHUNK_BYTES = 1 << 20


def main() -> None:
    die_with_parent()
    with pipe_to_parent() as worker:
        device, folder = get_device(sys.argv[1]), Path(sys.argv[2])
        answerer = Answerer(device.open, device.describe().model_dump(exclude={"name"}))

        def fetch(sha256: str) -> Iterator[bytes]:
            with (folder / sha256).open("rb") as file:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

        for line in sys.stdin:
            call = folder / line.strip()
            call.write_bytes(answerer.answer("", call.read_bytes(), fetch))
            print(file=worker, flush=True)


if __name__ == "__main__":
    main()
