"""Finding a package of Node's, without starting Node."""

import os
import shutil
from pathlib import Path


def find_node_package(name: str) -> Path | None:
    """Return the package's folder: on NODE_PATH, or among those that npm installs globally."""
    if (node := shutil.which("node")) is None:
        return None
    named = [Path(one) for one in os.environ.get("NODE_PATH", "").split(os.pathsep) if one]
    prefixes = (Path(node).resolve().parent.parent, Path("/usr/local"))
    folders = (*named, *(prefix / "lib" / "node_modules" for prefix in prefixes))
    return next((one.absolute() / name for one in folders if (one / name).is_dir()), None)
