"""Real wheels of ONNX Runtime, each in a folder of its own, and a Python that imports one."""

import json
import os
import shutil
import subprocess
import sys

from quantry.hosting.user_cache import user_cache

# The first release of each minor version, where that is not x.y.0 or is not the one in use.
_PATCHES = {"1.16": "1.16.3", "1.24": "1.24.1"}
# The wheels up to this one were built against NumPy 1.
_LAST_WITH_NUMPY_1 = (1, 18)


def installed(name, *requirements, options=()):
    """A folder in the user's cache that has these packages, without their dependencies."""
    folder = user_cache() / "runtimes" / name
    if not folder.exists():
        draft = folder.with_name(f"{name}.{os.getpid()}")
        pip = [shutil.which("python3"), "-m", "pip", "install", "--quiet", "--no-deps"]
        python = ["--python-version", "{}.{}".format(*sys.version_info), "--only-binary", ":all:"]
        subprocess.run([*pip, *python, "--target", draft, *options, *requirements], check=True)
        draft.rename(folder) if not folder.exists() else shutil.rmtree(draft)
    return folder


def environment(version):
    """The variables with which this Python imports that release of ONNX Runtime."""
    release = _PATCHES.get(version, f"{version}.0")
    folders = [installed(f"onnxruntime-{version}", f"onnxruntime=={release}")]
    if tuple(map(int, version.split("."))) <= _LAST_WITH_NUMPY_1:
        folders.append(installed("numpy-1", "numpy==1.26.4"))
    return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "ORT_DISABLE_TELEMETRY": "1"}


def ask(version, script, *arguments):
    """What a script prints as JSON, when it runs with that release."""
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        env=os.environ | environment(version),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)
