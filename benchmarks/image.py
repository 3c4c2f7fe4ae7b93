"""Builds the CPU image with Buildah, and runs a job in it as the image's own user.

It needs root, and no registry: Debian's Python stands in for the base image.
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.commands import header, row
from quantry.files.example import write_example
from tests.harness import ROOT
from tests.runtimes.arm import debian_tree

_BASE = "python:3.11-slim"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stores = ["--root", folder / "images", "--runroot", folder / "run"]

        def buildah(*arguments):
            command = ["buildah", *stores, "--storage-driver", "vfs", *map(str, arguments)]
            return subprocess.check_output(command, text=True).strip()

        packages = "python3,python3-venv,python3-pip,python-is-python3,passwd,ca-certificates"
        debian_tree(tree := folder / "debian", "amd64", packages, "apt")
        # pip trusts what this machine trusts.
        (tree / "etc/pip.conf").write_text(f"[global]\ncert = {_CERTIFICATES}\n")
        shutil.copy(_CERTIFICATES, tree / _CERTIFICATES[1:])
        buildah("add", "--quiet", base := buildah("from", "scratch"), tree, "/")
        buildah("commit", "--quiet", "--rm", base, _BASE)

        start = time.monotonic()
        buildah("bud", "--isolation", "chroot", "--pull-never", "--tag", "quantry", ROOT)
        seconds = time.monotonic() - start
        (files := folder / "files").mkdir(mode=0o755)
        model, samples = (f"/files/{one.name}" for one in write_example(files))
        job = "quantry", "quantize", model, "--data", samples, "-o", "/tmp/out.onnx"
        container, volume = buildah("from", "--pull-never", "quantry"), f"{files}:/files:ro"
        printed = buildah("run", "--isolation", "chroot", "--volume", volume, container, *job)
    header("Seconds to build", "The job in it says")
    row(f"{seconds:.0f}", printed.splitlines()[0])


if __name__ == "__main__":
    main()
