"""Writing results without harming an input or leaving half a file."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from quantry.errors import InputError


def check_destinations(
    outputs: Sequence[Path], inputs: Iterable[Path], taken: Sequence[Path] = ()
) -> None:
    """Refuse output paths that could not be written, before the long work begins.

    An output must not be one of the `inputs`, another output, or a path that is `taken`.
    """
    for source in inputs:
        for output in outputs:
            if output.exists() and output.samefile(source):
                raise _refusal(output, "it is one of the inputs. Choose another name.")
    for index, output in enumerate(outputs):
        folder = output.resolve().parent
        if output.resolve() in map(Path.resolve, [*taken, *outputs[:index]]):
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
    """Yield a draft path, whose file and its neighbours move to `output` on success."""
    output = output.resolve()
    with tempfile.TemporaryDirectory(prefix=".quantry-", dir=output.parent) as folder:
        draft = Path(folder, output.name)
        yield draft
        # The main file goes last, so that whoever sees it finds its companions.
        for file in sorted(draft.parent.iterdir(), key=lambda file: file == draft):
            _move(file, output.with_name(file.name))


def _move(draft: Path, output: Path) -> None:
    """A folder's files join those that are there, and replace the ones of the same name."""
    if output.exists() and draft.is_dir() != output.is_dir():
        what = "a folder" if draft.is_dir() else "a file"
        raise _refusal(output, f"the result is {what}, and that is not. Choose another name.")
    if draft.is_dir() and output.is_dir():
        for file in draft.iterdir():
            _move(file, output / file.name)
    else:
        draft.replace(output)


def check_folder_destination(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder that a model's folder could not be written to, or not without harm."""
    target = output.resolve()
    for source in map(Path.resolve, inputs):
        if target.is_relative_to(source) or source.is_relative_to(target):
            raise _refusal(output, f"it overlaps the input {source}. Choose another name.")
    if not output.is_dir():
        check_destinations([output], [])
    elif not (os.access(target, os.W_OK | os.X_OK) and os.access(target.parent, os.W_OK)):
        raise _refusal(output, "it is not writable, or the folder above it is not. Choose another.")


def save_text(text: str, output: Path) -> None:
    """Write text as UTF-8, replacing the file in one step."""
    with staged(output) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def staged_folder(folder: Path, others: Sequence[Path], inputs: Sequence[Path]) -> Iterator[Path]:
    """Yield a draft folder, whose files move into `folder` on success."""
    target = folder.resolve()
    nearest = next(path for path in (target, *target.parents) if path.exists())
    if not nearest.is_dir():
        raise _refusal(folder, f"{nearest} is a file. Give the name of a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise _refusal(folder, f"the folder {nearest} is not writable. Choose another.")
    if any(target.is_relative_to(other.resolve()) for other in others):
        raise _refusal(folder, "two results would go there. Give each its own name.")
    with tempfile.TemporaryDirectory(prefix=".quantry-", dir=nearest) as name:
        yield Path(name)
        moves = {file: target / file.name for file in Path(name).iterdir()}
        if moves:
            target.mkdir(parents=True, exist_ok=True)
        for destination in moves.values():
            check_destinations([destination], inputs, taken=others)
        for file, destination in moves.items():
            file.replace(destination)
