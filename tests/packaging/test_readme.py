import json
import re
import shutil
import subprocess
import sys

import onnx

from tests.harness import ROOT


def test_the_walk_through_works_as_pasted(service, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    script = next(block for block in blocks if "curl" in block)
    script = script.replace("http://127.0.0.1:8000", service.url)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0 and '"status": "succeeded"' in done.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["verdict"] == "passed" and report["size"]["ratio"] > 2
    onnx.checker.check_model(tmp_path / "quantized.onnx")
