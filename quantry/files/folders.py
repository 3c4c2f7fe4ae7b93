"""A model's folder, whether it lies on disk or came as a zip: its files, and what each is for."""

import json
import posixpath
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp

from pydantic import TypeAdapter, ValidationError

from quantry.catalog import limits
from quantry.catalog.data_formats import ZIP
from quantry.errors import InputError
from quantry.files.archives import Member, reporting_damage, scan
from quantry.files.contents import identify
from quantry.files.layouts import Layout, find_layout, is_checkpoint_name, is_data_of, is_model_name
from quantry.files.tars import is_tar
from quantry.files.wording import quoted

MARKER = ".quantry-folder"
"""Marks a zip that a client made of a folder, and lists the ONNX files that it left behind."""
_CONFIGS = ("config.json", "genai_config.json", "tokenizer.json", ".onnx.json")
_NAMES = TypeAdapter(list[str])


@dataclass(frozen=True)
class ModelFolder:
    """The files of a model's folder, by their paths in it."""

    files: Mapping[str, Member]
    layout: Layout
    marked: bool
    """A client made it from a folder, so its result is one too."""

    @classmethod
    def of(cls, path: Path) -> "ModelFolder":
        """List a folder or a zip. Raises `InputError` unless it holds one model."""
        with reporting_damage("model"):
            files = _by_name(path)
            marker = files.pop(MARKER, None)
            left = _left_behind(marker) if marker else []
        source = shlex.quote(str(path)) if path.is_dir() else "FOLDER"
        layout = find_layout([*files, *left], source)
        if absent := [name for name in layout.parts.values() if name not in files]:
            raise InputError("not_a_model", f"The folder lacks {quoted(absent[0])}.")
        return cls(files, layout, marker is not None)

    @property
    def kept(self) -> dict[str, Member]:
        """Every file but the other forms of the parts."""
        spare = self.layout.alternatives
        return {n: f for n, f in self.files.items() if n not in spare and not is_data_of(n, spare)}

    def find(self, name: str) -> Member | None:
        """The file of this name that lies nearest to the model: beside it, or in a folder above."""
        homes = PurePosixPath(next(iter(self.layout.parts.values()))).parents
        found = (self.files.get(str(home / name)) for home in homes)
        return next(filter(None, found), None)

    def read(self, name: str) -> bytes | None:
        """The content of the configuration file of this name, if there is one."""
        if (member := self.find(name)) is None:
            return None
        excess = f"{quoted(member.name)} has {{}} bytes"
        limits.enforce(member.size, limits.CONFIG_BYTES, excess, "Check that it is the right file.")
        with reporting_damage("model"):
            return member.read()

    def on_disk(self, scratch: Path) -> "ModelFolder":
        """The same folder, with its files unpacked if they lie in a zip."""
        if not any(member.entry for member in self.files.values()):
            return self
        home, files = Path(mkdtemp(prefix="folder-", dir=scratch)), {}
        for name, member in self.kept.items():
            path = inside(home, name)
            with reporting_damage("model"):
                member.copy_to(path)
            files[name] = Member.of_file(path, name)
        return replace(self, files=files)


def inside(home: Path, name: str) -> Path:
    """The path for a new file of this name under `home`, whose folders are made."""
    path = home / name
    try:
        if "\0" in name or not path.resolve().is_relative_to(home.resolve()):
            raise NotADirectoryError(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
    except OSError as error:
        if isinstance(error, (FileExistsError, NotADirectoryError)) or error.filename == str(path):
            message = f"{quoted(name)} cannot be a file in the model's folder. Rename it."
            raise InputError("unsafe_path", message) from error
        raise
    return path


def is_folder(path: Path) -> bool:
    """Whether the path can only be a model's folder, and not one model with its data."""
    if path.is_dir() or is_tar(path):
        return True
    names = _zipped_names(path)
    models = sum(map(is_model_name, names))
    is_checkpoint = not models and any(map(is_checkpoint_name, names))
    return MARKER in names or (_has_config(names) and (models > 1 or is_checkpoint))


def may_be_folder(path: Path) -> bool:
    """Whether the path is a model's folder, or a zip of one model with its configuration."""
    return is_folder(path) or _has_config(_zipped_names(path))


def marker_for(left_behind: list[str]) -> bytes:
    """The content of the marker."""
    return json.dumps(sorted(left_behind)).encode()


def _has_config(names: list[str]) -> bool:
    return any(name.endswith(_CONFIGS) for name in names)


def _zipped_names(path: Path) -> list[str]:
    if not path.is_file() or identify(Member.of_file(path, path.name).head()) != ZIP.name:
        return []
    with reporting_damage("model"):
        return [member.name for member in scan(path, "model")]


def _by_name(path: Path) -> dict[str, Member]:
    """The files without the hub's notes on a download, or the folder that zipping put first."""
    files = {posixpath.normpath(member.name): member for member in scan(path, "model")}
    files = {name: one for name, one in files.items() if ".cache/" not in name}
    while not path.is_dir() and len({name.partition("/")[0] for name in files}) == 1:
        if not all("/" in name for name in files):
            break
        files = {name.partition("/")[2]: member for name, member in files.items()}
    return files


def _left_behind(marker: Member) -> list[str]:
    try:
        return _NAMES.validate_json(marker.head(1 << 20))
    except ValidationError:
        return []
