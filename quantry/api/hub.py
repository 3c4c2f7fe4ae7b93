"""Fetching a model's folder from the Hugging Face Hub, on the client and never on a service."""

import os
import posixpath
import re
from pathlib import Path

from quantry.errors import InputError, QuantryError

# A `Path` keeps only one of the two slashes.
_SCHEME = re.compile(r"hf://?")


def is_hub_name(source: object) -> bool:
    """Whether a model is given as `hf://ORG/NAME`."""
    return isinstance(source, str | os.PathLike) and bool(_SCHEME.match(os.fspath(source)))


def fetch_folder(source: "str | os.PathLike[str]", home: Path) -> Path:
    """Make a folder under `home` with links to the files that a job needs, and return its path."""
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

    from quantry.files.folders import MARKER, inside, marker_for
    from quantry.files.hub_names import HubName

    given = _SCHEME.sub("", os.fspath(source), 1).rstrip("/")
    repository, revision, _ = named = HubName.of(given)
    folder = home / posixpath.basename(given).replace("..", "_")
    try:
        root, wanted, left = named.choose(list_repo_files(repository, revision=revision))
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
