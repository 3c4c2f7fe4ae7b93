import numpy as np
import onnx_ir as ir
import pytest

from tests.engine.awkward import CASES
from tests.engine.runs import quantize, sqnr


def float_weights(model):
    sizes = [
        value.const_value.size
        for graph in model.graphs()
        for value in graph.initializers.values()
        if value.dtype.is_floating_point()
    ]
    return sum(size for size in sizes if size >= 1000)


def check(folder, name, floor, **recipe):
    case = CASES[name]()
    result = quantize(folder, case.model, case.calibration, **recipe)
    golden, got = result.outputs(case.evaluation)
    for expected, found in zip(golden, got, strict=True):
        assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
        assert all(np.isfinite(x).all() for x in found)
        assert sqnr(expected, found) >= floor
    assert result.report.kernels.verdict != "failed"
    return result, golden, got


@pytest.mark.parametrize("name", CASES)
def test_int8_holds(tmp_path, name):
    result, golden, got = check(tmp_path, name, 25, scheme="int8")
    assert result.report.verdict == "passed"
    assert float_weights(result.model) <= float_weights(ir.load(result.source)) / 4
    assert result.report.kernels.not_integer == result.report.target.violations == []
    if name == "boxes-and-scores-in-one-output":
        assert sqnr(*([x[:, 4:] for x in side[0]] for side in (golden, got))) >= 25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "floor"),
    [
        ({"scheme": "auto"}, 24),
        ({"scheme": "auto", "goal": "size", "budget": {"sqnr_db": 18}}, 17),
        ({"scheme": "int8-static"}, 20),
        ({"scheme": "int8-dynamic"}, 25),
        ({"scheme": "int16"}, 30),
        ({"scheme": "w8"}, 30),
        ({"scheme": "w4"}, 12),
        ({"scheme": "fp16"}, 50),
        ({"scheme": "int8", "target": "openvino"}, 20),
        ({"scheme": "int8", "target": "tensorrt"}, 20),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", CASES)
def test_other_recipes_hold(tmp_path, name, recipe, floor):
    check(tmp_path, name, floor, **recipe)
