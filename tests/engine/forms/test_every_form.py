"""What has to hold for each row of the form table, whichever rows it has."""

import json
import shutil
import subprocess
import sys

import onnx_ir as ir
import pytest

from quantry.catalog.forms import FORMS
from quantry.catalog.operators import OPERATORS
from quantry.catalog.targets import TARGETS
from quantry.engine.forms.registry import HANDLERS
from quantry.engine.plan.planner import Planner
from tests.engine.graphs import build, normal
from tests.engine.runs import draws, perceptron, quantize, save, sentences, weight
from tests.harness import ROOT

LAYERS = {
    "MatMul": ("float[n, 512] x", "MatMul (x, w)", weight(512, 256), draws(8, 512, count=8)),
    "Conv": (
        "float[1, 64, 4, 4] x",
        "Conv (x, w)",
        weight(256, 64, 3, 3),
        draws(1, 64, 4, 4, count=8),
    ),
    "Gather": ("int64[1, t] ids", "Gather (w, ids)", normal(256, 512), sentences(8)),
}
RANKS = {"MatMul": 2, "Conv": 4, "Gather": 3}
CASES = [(op, form) for op in LAYERS for form in OPERATORS[op].forms]


def test_every_form_has_a_case_and_a_target():
    assert {form for _, form in CASES} == set(FORMS) == set(HANDLERS)
    assert set().union(*(target.forms for target in TARGETS.values())) == set(FORMS)


@pytest.mark.parametrize(
    ("op", "form"),
    [pytest.param(op, form, marks=[pytest.mark.slow] * (op != "MatMul")) for op, form in CASES],
)
def test_the_predicted_bytes_are_the_files(tmp_path, monkeypatch, op, form):
    plan, predicted = Planner.plan, []

    def recording(planner, selection, *rest, **named):
        (layer,) = selection.mix
        predicted.append(HANDLERS[form].stored_bytes(planner.problem(layer)))
        return plan(planner, selection, *rest, **named)

    monkeypatch.setattr(Planner, "plan", recording)
    declared, call, array, feeds = LAYERS[op]
    result = f"float[{', '.join('?' * RANKS[op])}] y"
    model = build(f"({declared}) => ({result}) {{ [layer] y = {call} }}", w=array)
    target = next(name for name, row in TARGETS.items() if form in row.forms)
    rules = [{"op": op, "form": form}]
    found = quantize(tmp_path, model, feeds, scheme="int8", target=target, rules=rules)
    assert found.layer("layer").form == form
    # What is not predicted: smoothing's factors, a corrected bias, and the graph around them.
    rows = array.size // 256
    assert -200 <= found.path.stat().st_size - predicted[-1] <= 4 * rows + 4 * 256 + 3_000


@pytest.mark.slow
def test_a_form_of_an_existing_family_is_one_row(tmp_path):
    """As docs/architecture.md says: here, static int8 whose weights keep to 7 bits."""
    shutil.copytree(ROOT / "quantry", tmp_path / "quantry")
    table = tmp_path / "quantry/catalog/forms.py"
    row = 'FormRow("static-w7", "static", "7 bits", Numbers("int", 7, "channel"), _INT8_TENSOR),'
    table.write_text(table.read_text().replace("_ROWS = (\n", f"_ROWS = ({row}\n"))
    (tmp_path / "recipe.json").write_text(
        '{"scheme": "int8", "target": "cpu", "rules": [{"op": "Gemm", "form": "static-w7"}]}'
    )
    model, data = save(tmp_path, perceptron(64, 64)), save(tmp_path, feeds=draws(4, 64))
    command = ["quantize", model, "--data", data, "--recipe", "recipe.json", "-o", "out.onnx"]
    subprocess.run(
        [sys.executable, "-m", "quantry", *command, "--report", "report.json"],
        cwd=tmp_path,
        check=True,
    )
    (layer,) = json.loads((tmp_path / "report.json").read_text())["layers"]
    assert (layer["form"], layer["parameters"]["weight_bits"]) == ("static-w7", 7)
    assert layer["kernel"] == "QGemm"
    stored = ir.load(tmp_path / "out.onnx").graph.initializers.values()
    (weights,) = (value.const_value.numpy() for value in stored if value.shape == (64, 64))
    assert abs(weights).max() == 63
