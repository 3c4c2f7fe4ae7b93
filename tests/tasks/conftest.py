import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import ROOT


class Libraries:
    """Runs programs in an environment that has the exporters' libraries, and lacks Quantry."""

    def __init__(self, home):
        self.tools = home / "bin"

    def shell(self, command, folder):
        path = {"PATH": f"{self.tools}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(
            command, shell=True, cwd=folder, env=os.environ | path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    def python(self, script, folder):
        (folder / "script.py").write_text(script)
        return self.shell("python script.py", folder)


@pytest.fixture(scope="session")
def libraries():
    """The environment is large, so it is kept from one run to the next."""
    wanted = ROOT / "requirements" / "libraries.txt"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    home = cache / "quantry" / f"libraries-{hashlib.sha256(wanted.read_bytes()).hexdigest()[:8]}"
    if not (home / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", "-r", wanted], check=True)
        (home / "complete").touch()
    return Libraries(home)
