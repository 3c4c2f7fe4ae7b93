"""A model's name on the Hugging Face Hub, and which of its repository's files a job needs."""

import posixpath
import re
from typing import NamedTuple

from quantry.errors import InputError
from quantry.files.layouts import find_layout, is_checkpoint_name, is_data_of, is_model_name

_NAME = re.compile(r"([\w.-]+/[\w.-]+)(?:@([^/]+))?(?:/(.*))?")


class HubFolder(NamedTuple):
    """A model's folder in its repository."""

    root: str
    """Its path, with a slash at the end unless it is empty."""
    wanted: list[str]
    left: list[str]
    """The ONNX files that are other forms of the wanted ones."""


class HubName(NamedTuple):
    """The parts of `ORG/NAME@REVISION/PATH`."""

    repository: str
    revision: str | None
    path: str | None

    @classmethod
    def of(cls, given: str) -> "HubName":
        """Raises `InputError` for what is no such name."""
        if not (found := _NAME.fullmatch(given)):
            said = f"A model on the hub is named as hf://ORG/NAME, and not as {f'hf://{given}'!r}."
            raise InputError("bad_hub_name", said)
        return cls(found[1], found[2], found[3])

    def choose(self, files: list[str]) -> HubFolder:
        """Pick the model's files from all those of the repository."""
        home = self.path or ""
        if is_model_name(home):  # one model of several
            files = [one for one in files if one == home or not is_model_name(one)]
            home = posixpath.dirname(home)
        root = f"{home}/" if home not in ("", "onnx") else ""
        own = [one.removeprefix(root) for one in files if one.startswith(root)]
        layout = find_layout(own, self.repository)
        parts = list(layout.parts.values())
        small = (
            one
            for one in own
            if not (is_checkpoint_name(one) or re.search(r"\.onnx([._]data.*)?$", one))
        )
        data = (one for one in own if is_data_of(one, parts))
        return HubFolder(root, [*parts, *data, *small], list(layout.alternatives))
