"""Tar archives. Each is turned into a zip once, so that all else reads only zips and folders."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from quantry.catalog.data_formats import TAR
from quantry.errors import InputError
from quantry.files.archives import Member, check_member_count, check_unpacked_size
from quantry.files.contents import Role, identify, refuse_mistake
from quantry.files.wording import brief, quoted


def is_tar(path: Path) -> bool:
    """Whether the file starts as a tar does, or as one that is compressed."""
    return path.is_file() and identify(Member.of_file(path, path.name).head()) == TAR.name


def check_tar(path: Path, role: Role) -> None:
    """Refuse a compressed file that holds no tar. The members are checked when a job reads them."""
    with _opened(path, role):
        pass


def untarred(path: Path, role: Role, scratch: Path) -> Path:
    """The path itself or, for a tar, that of a zip with the same files."""
    if not is_tar(path):
        return path
    archive, unpacked = Path(mkdtemp(prefix="tar-", dir=scratch), "files.zip"), 0
    with _opened(path, role) as tar, zipfile.ZipFile(archive, "w") as bundle:
        for count, entry in enumerate(tar, 1):
            check_member_count(count, role)
            if entry.isdir():
                continue
            if not entry.isreg():
                raise InputError(
                    "unsupported_format",
                    f"{quoted(entry.name)} in the {role} is a link or a device, not a file. "
                    "Make the tar again with `tar --dereference --hard-dereference`.",
                )
            unpacked += entry.size
            check_unpacked_size(unpacked, role)
            name = posixpath.normpath(entry.name).encode(errors="replace").decode()
            source = tar.extractfile(entry)
            assert source is not None
            with bundle.open(name, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target)
    return archive


@contextmanager
def _opened(path: Path, role: Role) -> Iterator[tarfile.TarFile]:
    opened = False
    try:
        with tarfile.open(path, "r:*") as tar:
            opened = True
            yield tar
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # ours, such as a full disk
            raise
        head = Member.of_file(path, path.name).head()
        if not opened and b"ustar" not in head:
            refuse_mistake(head, role, f"The {role} file holds no tar, and")
        raise InputError(
            "damaged_file",
            f"The {role} is a tar that is cut short or damaged ({brief(error)}). "
            "Save or download it again.",
        ) from error
