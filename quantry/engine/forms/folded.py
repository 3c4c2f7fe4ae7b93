"""The family `folded`: integer weights behind operators that a runtime evaluates at load."""

from quantry.engine.forms.builder import FLOAT, Builder, along_columns, along_rows
from quantry.engine.forms.interface import Surroundings
from quantry.engine.forms.rows import store_tied_table
from quantry.engine.forms.solution import Solution
from quantry.engine.forms.weight_only import WeightOnlyHandler
from quantry.engine.graph.layers import Layer


class FoldedHandler(WeightOnlyHandler):
    """Handles `w8-folded` and `w16-folded`, which make the file small and run as float32 does."""

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        fold_weights(builder, layer, solution)
        store_tied_table(builder, layer, solution)


def fold_weights(builder: Builder, layer: Layer, solution: Solution) -> None:
    """Store the weights behind Cast and Mul. A DequantizeLinear would run for every sample."""
    for weight, quantized, bias in zip(
        layer.weights, solution.weights, solution.biases, strict=True
    ):
        node = builder.named[weight.node]
        integers = weight.from_matrix(quantized.values)
        values = builder.stored_either_way(node, integers, integers.dtype.name)
        floats = builder.add(node, "Cast", [values], to=FLOAT)
        floats = builder.add(node, "Mul", [floats, along_columns(weight, quantized.scales)])
        if quantized.row_scales is not None:
            floats = builder.add(node, "Mul", [floats, along_rows(weight, quantized.row_scales)])
        builder.set_input(node, weight.index, floats)
        builder.set_bias(weight, bias)
