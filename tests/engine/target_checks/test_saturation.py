import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from quantry.engine.target_checks.saturation import saturating_layers
from tests.engine.target_checks import worst_cases
from tests.engine.target_checks.worst_cases import DEPTHWISE, LAYERS, ONE, ZERO, Graph, bright


@pytest.mark.parametrize("build", LAYERS.values(), ids=LAYERS)
def test_only_layers_past_the_limit_are_named(build):
    assert saturating_layers(build(True)[0]) == []
    assert len(saturating_layers(build(False)[0])) == 1


def test_depthwise_and_unsigned_weights_are_exempt():
    assert not any(saturating_layers(build(False)[0]) for build in DEPTHWISE.values())
    assert not saturating_layers(worst_cases.unsigned(LAYERS["MatMul-1x64"](False)[0]))


@pytest.mark.parametrize(
    ("pair", "named"), [((64, 64), False), ((64, 65), True), ((-128, -1), True), ((-128, 0), False)]
)
def test_the_limit_is_128(pair, named):
    g = Graph(bright(1, 2))
    model, _ = g.finish(g.op("MatMulInteger", "x", np.int8(pair).reshape(2, 1)))
    assert saturating_layers(model) == ["MatMulInteger0"] * named


@pytest.mark.parametrize(("zero", "named"), [(None, False), (np.uint16(0), False), (ZERO, True)])
def test_only_8_bit_inputs_saturate(zero, named):
    g = Graph(np.ones((1, 2), np.float32))
    x = "x" if zero is None else g.dequantized(g.op("QuantizeLinear", "x", ONE, zero), zero)
    model, _ = g.finish(g.op("MatMul", x, g.dequantized(np.full((2, 2), 127, np.int8))))
    assert bool(saturating_layers(model)) == named


@pytest.mark.parametrize(
    ("rows", "named"), [([[99, 99], [0, 0]], True), ([[99, 0], [99, 0]], False)]
)
def test_weights_quantized_and_transposed_in_the_graph_are_followed(rows, named):
    g = Graph(bright(1, 2))
    weights = g.dequantized(g.op("QuantizeLinear", np.float32(rows), ONE, np.int8(0)))
    model, _ = g.finish(g.op("MatMul", g.dequantized("x", ZERO), g.op("Transpose", weights)))
    assert bool(saturating_layers(model)) == named


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs this Python on an emulated x86")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_the_rule_is_enough_on_a_cpu_without_vnni():
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-m", worst_cases.__name__]
    done = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[3])
    emulated = json.loads(done.stdout)
    exact = worst_cases.run_all(worst_cases.unsigned)

    assert emulated["saturates"]
    wrong = {
        name
        for name, values in emulated["outputs"].items()
        if not np.allclose(values, exact[name], rtol=1e-5, atol=1e-3)
    }
    assert wrong == {f"{name}:False" for name in LAYERS}
