from itertools import product

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from quantry.catalog.operators import OPERATORS
from quantry.engine.conformance.cases import random_case, single_operators
from quantry.engine.conformance.generator import random_graph
from quantry.engine.conformance.makers import MAKERS
from quantry.engine.conformance.probes import probes
from quantry.engine.conformance.render import OPERAND_TYPES, render
from quantry.engine.target_checks.saturation import saturating_layers


def test_the_generator_knows_every_operator_in_the_catalog():
    assert set(MAKERS) == set(OPERATORS)


def test_fifty_seeds_give_every_operator_in_every_operand_type():
    drawn = {pair for seed in range(50) for pair in single_operators(seed)}
    assert drawn == set(product(OPERATORS, OPERAND_TYPES))


@pytest.mark.parametrize("op", MAKERS)
def test_each_operator_renders_to_valid_models_that_cannot_saturate(op):
    for seed, operand_type in enumerate(OPERAND_TYPES):
        model, _ = render(random_graph(seed, 1, [op]), operand_type)
        onnx.checker.check_model(ir.to_proto(model), full_check=True)
        assert model.graph.outputs[0].dtype.numpy() == operand_type
        assert saturating_layers(model) == []


def test_a_seed_fixes_the_graph():
    def made(seed):
        return ir.to_proto(render(random_graph(seed, 5), "int8")[0]).SerializeToString()

    assert made(1) == made(1) != made(2)


@pytest.mark.parametrize(("size", "group"), [(5, "small-graph"), (40, "large-graph")])
def test_a_graph_has_its_size_and_its_criteria(size, group, tmp_path):
    case = random_case(0, size, "float32", tmp_path)
    assert (len(case.model.graph), case.group) == (size, group)


def test_a_bias_is_int32_at_the_product_of_the_scales():
    model, _ = render(random_graph(0, 5, ["Conv"]), "uint8")
    biased = [node for node in model.graph if node.op_type == "Conv" and len(node.inputs) == 3]
    assert biased
    for node in biased:
        x, w, bias = (value.producer().inputs for value in node.inputs)
        assert bias[0].dtype == ir.DataType.INT32
        scales = [each[1].const_value.numpy() for each in (x, w, bias)]
        np.testing.assert_array_equal(scales[0] * scales[1], scales[2])


def test_a_pad_value_takes_the_parameters_of_its_input():
    model, _ = render(random_graph(0, 5, ["Pad"]), "int8")
    valued = [node for node in model.graph if node.op_type == "Pad" and len(node.inputs) == 3]
    assert valued
    for node in valued:
        data, value = (node.inputs[index].producer().inputs[1:] for index in (0, 2))
        assert [v.const_value.numpy() for v in data] == [v.const_value.numpy() for v in value]


def test_the_goldens_of_the_probes_round_to_even_and_clamp(tmp_path):
    case = next(case for case in probes(tmp_path) if case.name == "QuantizeLinear-uint8-zero131")
    quantized = dict(zip((case.feed["x"] * 4).tolist(), case.golden["y"].tolist(), strict=True))
    steps = (-1e6, -131.5, -0.5, 0.5, 0.75, 1.5, 2.5, 124.5, 1e6)
    assert [quantized[step] for step in steps] == [0, 0, 131, 131, 132, 133, 133, 255, 255]
