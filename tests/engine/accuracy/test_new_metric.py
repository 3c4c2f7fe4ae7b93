"""The steps in docs/architecture.md for adding a metric, followed on a copy of the source."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

import quantry

EDITS = {
    "catalog/metrics.py": (
        "_ROWS = (\n",
        'MetricRow("mse", "MSE", "This is the mean squared error.", "power", "ceiling", _FLOATS, '
        "perfect=0, least=0),\n",
    ),
    "engine/accuracy/families/power.py": (
        "Estimate]] = {\n",
        '"mse": lambda sums: bootstrapped('
        "lambda total: total[..., NOISE] / total[..., COUNT], sums, power_db, (0, np.inf)),\n",
    ),
}

USE = """
import json, numpy as np, onnx, quantry
from quantry.schemas.capabilities import engine_capabilities

def model(shift):
    return onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 18]> g (float[n, 4] x) => (float[n, 4] y) '
        f'{{ k = Constant<value_float = {shift}>() y = Add(x, k) }}')

data = np.random.default_rng(0).standard_normal((20, 4), np.float32)
report = quantry.compare(model(0.0), model(0.5), data=data, recipe={"budget": {"mse": 0.1}})
print(json.dumps([report.model_dump(mode="json"), engine_capabilities().model_dump(mode="json")]))
"""


@pytest.mark.slow
def test_a_metric_of_an_existing_family_takes_two_files(tmp_path):
    copy = shutil.copytree(Path(quantry.__file__).parent, tmp_path / "quantry")
    for name, (anchor, addition) in EDITS.items():
        text = (copy / name).read_text(encoding="utf-8")
        assert text.count(anchor) == 1
        (copy / name).write_text(text.replace(anchor, anchor + addition), encoding="utf-8")
    printed = subprocess.check_output(
        [sys.executable, "-c", USE], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    report, capabilities = json.loads(printed)
    (y,) = report["outputs"]
    assert (report["verdict"], y["mse"], y["missed"]) == ("failed", approx(0.25), ["mse"])
    assert "`mse` 0.25, over the budget of 0.1" in report["summary"]
    assert "This is the mean squared error." in json.dumps(capabilities)
