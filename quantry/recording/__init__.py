"""Capturing what a Python program feeds to ONNX Runtime, as samples for a job."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from quantry.catalog.data_formats import RECORDING_NOTE
from quantry.errors import InputError
from quantry.recording import hook

# These are judgements: as many samples as a job usually takes, and room for 50 steps of Whisper.
MOST_SAMPLES = 512
MOST_MEGABYTES = 1024


@contextmanager
def record(
    folder: str | os.PathLike[str], *, samples: int = MOST_SAMPLES, megabytes: int = MOST_MEGABYTES
) -> Iterator[None]:
    """Keep an even sample of what this process feeds to each ONNX Runtime session, in a block.

    Args:
        folder: Where to keep the samples. Give this folder to a job as its data.
        samples: The most runs to keep of each model.
        megabytes: The most that the runs of one model may take together.

    Returns:
        A context manager. Sessions that were opened before it are recorded too.

    Raises:
        InputError: The folder cannot be written, or a limit is not positive.
    """
    import onnxruntime

    undo = hook.patch(onnxruntime, hook.Recorder(*_settings(Path(folder), samples, megabytes)))
    try:
        yield
    finally:
        undo()


def record_command(command: Sequence[str], folder: Path, samples: int, megabytes: int) -> int:
    """Run a command, record every Python process that it starts, and return its exit status."""
    settings = json.dumps(_settings(folder, samples, megabytes))
    with TemporaryDirectory(prefix="quantry-record-") as home:
        # Python imports a module of this name as it starts, whatever else is installed there.
        shutil.copyfile(hook.__file__, Path(home, "sitecustomize.py"))
        path = os.pathsep.join(filter(None, [home, os.environ.get("PYTHONPATH")]))
        try:
            process = subprocess.Popen(
                command, env=os.environ | {"PYTHONPATH": path, hook.SETTINGS: settings}
            )
        except OSError as error:
            message = f"Cannot run {command[0]!r}: {error.strerror}."
            raise InputError("command_not_run", message) from error
        try:
            return process.wait()
        except KeyboardInterrupt:  # a server is stopped so, and what it has recorded is whole
            process.terminate()
            process.wait()
            return 0


def recorded_models(folder: Path) -> dict[str, int]:
    """The number of samples in each model's folder of a recording."""
    homes = sorted(note.parent for note in folder.glob(f"*/{RECORDING_NOTE}"))
    return {home.name: len(list(home.glob("*.npz"))) for home in homes}


def _settings(folder: Path, samples: int, megabytes: int) -> tuple[str, str, int, int]:
    if samples < 1 or megabytes < 1:
        raise InputError("invalid_limit", "A recording needs room for at least one sample.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError("bad_output_path", f"Cannot write {folder}: {error.strerror}.") from error
    return str(folder.absolute()), RECORDING_NOTE, samples, megabytes << 20
