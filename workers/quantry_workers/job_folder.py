"""The folder for one attempt's files, which a later attempt removes if its worker was killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MARK = "locked"


@contextmanager
def job_folder(id: str) -> Iterator[Path]:
    """Make a temporary folder for one attempt, which is locked while it is in use."""
    _remove_abandoned()
    with tempfile.TemporaryDirectory(prefix=f"quantry-{id}-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with _locked(folder):
            (folder / _MARK).touch()
            yield folder


def _remove_abandoned() -> None:
    """Remove the folders of attempts whose worker was killed: those whose lock has gone."""
    for mark in Path(tempfile.gettempdir()).glob(f"quantry-job_*/{_MARK}"):
        with suppress(OSError), _locked(mark.parent):
            shutil.rmtree(mark.parent)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
