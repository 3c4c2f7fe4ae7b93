import re
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.harness import ROOT, serving

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED, EXTRAS = PROJECT["dependencies"], PROJECT["optional-dependencies"]
WANTED = {
    "base": NEEDED + EXTRAS["openvino"],
    "dev": NEEDED + EXTRAS["openvino"] + EXTRAS["dev"],
    "gpu": [name.replace("onnxruntime", "onnxruntime-gpu") for name in NEEDED] + ["cupy-cuda13x"],
}


@pytest.mark.parametrize("lock", WANTED)
def test_the_locks_satisfy_the_project_and_name_no_registry(lock):
    text = (ROOT / "requirements" / f"{lock}.txt").read_text()
    assert "://" not in text
    pins = re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE)
    assert len({name for name, _ in pins} & {"onnxruntime", "onnxruntime-gpu"}) == 1
    for wanted in map(Requirement, WANTED[lock]):
        versions = [version for name, version in pins if name == wanted.name]
        assert versions and all(version in wanted.specifier for version in versions), wanted


@pytest.mark.slow
def test_an_installed_wheel_serves_and_quantizes(tmp_path, small):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", "--no-deps", ROOT], check=True)
    # The libraries are borrowed. Their folder's own .pth files, which lead here, are not read.
    (packages,) = Path(venv).glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    quantry = [venv / "bin" / "quantry"]
    quantize = [*quantry, "quantize", small.model, "--data", small.data, "--scheme", "int8", "-o"]
    subprocess.run([*quantize, "local.onnx"], cwd=tmp_path, check=True)
    with serving(tmp_path / "state", quantry, tmp_path) as served:
        subprocess.run([*quantize, "remote.onnx", "--url", served.url], cwd=tmp_path, check=True)
        (job,) = httpx.get(f"{served.url}/v1/jobs").json()["items"]
        for route in ("", "dashboard/js/main.js", f"v1/jobs/{job['id']}/report?format=html"):
            assert httpx.get(f"{served.url}/{route}").status_code == 200
    assert (tmp_path / "remote.onnx").stat().st_size < small.model.stat().st_size
