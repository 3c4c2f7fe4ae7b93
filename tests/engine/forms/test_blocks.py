import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantry.catalog.targets import TARGETS
from quantry.engine.emit.emit import emit
from quantry.engine.forms.blocks.writing import pack
from quantry.engine.forms.problem import LayerProblem
from quantry.engine.graph.layer_finding import find_layers
from quantry.engine.plan.plan import Plan
from quantry.engine.plan.solver import LayerSolver
from tests.engine.graphs import build, normal, run

READERS = {
    "MatMul": ("float[3, 41] x", "MatMul (x, w)", (41, 7), normal(3, 41)),
    "Gemm": ("float[3, 41] x", "Gemm <transB = 1> (x, w)", (7, 41), normal(3, 41)),
    "Conv": ("float[1, 5, 4, 4] x", "Conv (x, w)", (7, 5, 3, 3), normal(1, 5, 4, 4)),
    "Gather": ("int64[3] x", "Gather (w, x)", (9, 41), np.array([8, 0, -2])),
    "Gather across": ("int64[3] x", "Gather <axis = 1> (w, x)", (41, 9), np.array([8, 0, -2])),
}


@given(st.sampled_from([2, 4, 8]), st.lists(st.integers(0, 255), min_size=1, max_size=20))
def test_the_first_value_is_in_the_lowest_bits(bits, numbers):
    values = [number % 2**bits for number in numbers]
    packed = int.from_bytes(pack(np.array(values, np.uint8), bits).tobytes(), "little")
    assert packed == sum(value << (bits * place) for place, value in enumerate(values))


@pytest.mark.parametrize(
    ("target", "form"),
    [
        ("cpu", "w8"),
        ("cpu", "w4"),
        ("cpu", "w2"),
        ("cpu", "w3"),
        ("cpu", "w5"),
        ("cpu", "w6"),
        ("cpu", "w8-folded"),
        ("openvino", "w8"),
        ("openvino", "w4"),
        ("tensorrt", "w4"),
    ],
)
@pytest.mark.parametrize("reader", READERS)
def test_the_file_computes_with_the_weights_that_were_solved(reader, target, form):
    """On sizes that fill neither the last block nor the last byte."""
    declared, call, shape, data = READERS[reader]
    text = f"({declared}) => (float[] y) {{ [node] y = {call} }}"
    model = build(text, opset=21, w=normal(*shape))
    (layer,) = find_layers(model)
    solution = LayerSolver(LayerProblem(layer, TARGETS[target], 16)).solve(form)
    solved = layer.weights[0].from_matrix(solution.weights[0].dequantized())
    (expected,) = run(build(text, opset=21, w=np.ascontiguousarray(solved)), {"x": data})
    (found,) = run(emit(model, Plan(TARGETS[target], {layer: solution})).model, {"x": data})
    # A product's kernel also rounds its input to 8 bits.
    np.testing.assert_allclose(
        found, expected, atol=0.15 if layer.input and not layer.window else 1e-4
    )
