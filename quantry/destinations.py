"""Writing results without harming an input or leaving half a file."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from quantry.errors import InputError


def check_destinations(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before the long work, whatever could not be written after it."""
    for source in inputs:
        for output in outputs:
            if output.exists() and output.samefile(source):
                raise _refusal(output, "it is one of the inputs. Choose another name.")
    for index, output in enumerate(outputs):
        folder = output.resolve().parent
        if output.resolve() in map(Path.resolve, outputs[:index]):
            raise _refusal(output, "two results would go there. Give each its own name.")
        if output.exists() and not output.is_file():
            raise _refusal(output, "it is a folder or a device. Give the name of a file.")
        if not folder.is_dir():
            raise _refusal(output, f"there is no folder {folder}. Make it first.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise _refusal(output, f"the folder {folder} is not writable. Choose another.")


def _refusal(output: Path, reason: str) -> InputError:
    return InputError("bad_output_path", f"Cannot write {output}: {reason}")


@contextmanager
def staged(output: Path) -> Iterator[Path]:
    """A path to write instead of `output`. On success it moves there, with any files beside it."""
    output = output.resolve()
    with tempfile.TemporaryDirectory(prefix=".quantry-", dir=output.parent) as folder:
        draft = Path(folder, output.name)
        yield draft
        # The main file goes last, so that whoever sees it finds its companions.
        for file in sorted(draft.parent.iterdir(), key=lambda file: file == draft):
            file.replace(output.with_name(file.name))
