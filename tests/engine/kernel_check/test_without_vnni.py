"""Run as a module, this prints the verdicts on the worst weights, for an emulated CPU to give."""

import json
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from quantry.engine.devices.cpu import CpuSession
from quantry.engine.kernel_check.check import check_kernels
from tests.engine.float_lowering.quantized_graphs import FORMS, build
from tests.engine.target_checks.worst_cases import LAYERS

SHOWN = list(LAYERS)[::3]


def verdicts():
    cases = {form: build(form) for form in FORMS if "MatMul" in form}
    cases |= {f"{name}:{safe}": LAYERS[name](safe) for name in SHOWN for safe in (True, False)}
    with tempfile.TemporaryDirectory() as folder:
        return {
            name: check_kernels(model, CpuSession, [feed], Path(folder)).model_dump()
            for name, (model, feed) in cases.items()
        }


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs this Python on an emulated x86")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_saturation_is_caught_and_named():
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-m", __name__]
    done = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[3])
    found = json.loads(done.stdout)

    others = {name: one for name, one in found.items() if one["verdict"] != "passed"}
    assert others.keys() == {f"{name}:False" for name in SHOWN}
    assert all("saturation" in one["reason"] for one in others.values())


if __name__ == "__main__":
    print(json.dumps(verdicts()))
