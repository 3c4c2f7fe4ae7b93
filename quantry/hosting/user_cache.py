"""The folder in which Quantry caches things for a user, who may have no home to write in."""

import os
import stat
import tempfile
from contextlib import suppress
from pathlib import Path


def user_cache() -> Path:
    """Return the usual cache folder or, if it cannot be written, a private temporary one."""
    with suppress(OSError, RuntimeError):  # the second is for a user with no home at all
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "quantry")
        if os.access(next(part for part in (usual, *usual.parents) if part.exists()), os.W_OK):
            return usual
    spare = Path(tempfile.gettempdir(), f"quantry-cache-{os.getuid()}")
    with suppress(FileExistsError):
        spare.mkdir(mode=0o700)
    found = spare.lstat()
    # Compiled code is loaded from it, so a folder that another user could fill will not do.
    if found.st_uid == os.getuid() and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077:
        return spare
    return Path(tempfile.mkdtemp(prefix=f"{spare.name}-"))
