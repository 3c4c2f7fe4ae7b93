"""Fetching a model's folder from the Hugging Face Hub, on the client and never on a service."""

import os
import posixpath
import re
from pathlib import Path

from quantry.errors import InputError, QuantryError

# A `Path` keeps only one of the two slashes.
_SCHEME = re.compile(r"hf://?")
_NAME = re.compile(r"(?P<repository>[\w.-]+/[\w.-]+)(@(?P<revision>[^/]+))?(/(?P<path>.*))?")


def is_hub_name(source: object) -> bool:
    """Whether a model is given as `hf://ORG/NAME`."""
    return isinstance(source, str | os.PathLike) and bool(_SCHEME.match(os.fspath(source)))


def fetch_folder(source: "str | os.PathLike[str]", home: Path) -> Path:
    """Make a folder under `home` with links to the files that a job needs, and return its path."""
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    from quantry.files.folders import MARKER, inside, marker_for

    given = _SCHEME.sub("", os.fspath(source), 1).rstrip("/")
    if not (found := _NAME.fullmatch(given)):
        message = f"A model on the hub is named as hf://ORG/NAME, and not as {f'hf://{given}'!r}."
        raise InputError("bad_hub_name", message)
    repository, revision = found["repository"], found["revision"]
    folder = home / posixpath.basename(given).replace("..", "_")
    try:
        root, wanted, left = _choose(list_repo_files(repository, revision=revision), found)
        for name in wanted:
            file = hf_hub_download(repository, root + name, revision=revision)
            (link := inside(folder, name)).unlink()
            link.symlink_to(Path(file).resolve())
    except QuantryError:
        raise
    except (RepositoryNotFoundError, RevisionNotFoundError) as error:
        message = (
            f"The hub has no model {given}, or it is private. Check the name, or set HF_TOKEN."
        )
        raise InputError("not_on_hub", message) from error
    except Exception as error:  # the hub's errors and its HTTP library's share no narrower base
        raise QuantryError(
            "download_failed", f"Cannot fetch {given} from the hub. {error}"
        ) from error
    (folder / MARKER).write_bytes(marker_for(left))
    return folder


def _choose(files: list[str], name: re.Match[str]) -> tuple[str, list[str], list[str]]:
    """The model's folder in the repository, the files to fetch, and the ONNX files to leave."""
    from quantry.files.layouts import find_layout, is_checkpoint_name, is_data_of, is_model_name

    home = name["path"] or ""
    if is_model_name(home):  # one model of several
        files = [one for one in files if one == home or not is_model_name(one)]
        home = posixpath.dirname(home)
    root = f"{home}/" if home not in ("", "onnx") else ""
    own = [one.removeprefix(root) for one in files if one.startswith(root)]
    layout = find_layout(own, name["repository"])
    parts = list(layout.parts.values())
    small = (
        one
        for one in own
        if not (is_checkpoint_name(one) or re.search(r"\.onnx([._]data.*)?$", one))
    )
    data = (one for one in own if is_data_of(one, parts))
    return root, [*parts, *data, *small], list(layout.alternatives)
