"""The family `rows`: int8 embedding tables, of which only the rows in use become float."""

from quantry.engine.forms.builder import FLOAT, Builder, along_columns
from quantry.engine.forms.interface import Surroundings
from quantry.engine.forms.solution import QuantizedWeight, Solution
from quantry.engine.forms.weight_only import WeightOnlyHandler
from quantry.engine.graph.inspect import attribute, source
from quantry.engine.graph.layers import Layer, Weight


class RowsHandler(WeightOnlyHandler):
    """Handles `int8-rows`."""

    def emit(
        self, builder: Builder, layer: Layer, solution: Solution, around: Surroundings
    ) -> None:
        for weight, quantized in zip(layer.weights, solution.weights, strict=True):
            _look_up_rows(builder, weight, quantized)


def store_tied_table(builder: Builder, layer: Layer, solution: Solution) -> None:
    """Make a table that is tied to an int8 matmul read the same integers."""
    if layer.table and solution.table:
        _look_up_rows(builder, layer.table, solution.table.weight)


def _look_up_rows(builder: Builder, weight: Weight, quantized: QuantizedWeight) -> None:
    node = builder.named[weight.node]
    axis, indices = attribute(node, "axis", 0), source(node, 1)
    table = builder.stored_either_way(node, weight.from_matrix(quantized.values), "int8")
    rows = builder.add(node, "Gather", [table, indices], axis=axis)
    if weight.stored.ndim == 1:  # a vector has one scale
        factors = builder.constant(quantized.scales.reshape(()), f"{node.name}/scale")
    else:
        scales = builder.stored(node, along_columns(weight, quantized.scales), "scales")
        factors = builder.add(node, "Gather", [scales, indices], axis=axis)
    result = builder.add(node, "Mul", [builder.add(node, "Cast", [rows], to=FLOAT), factors])
    if quantized.row_scales is not None:
        result = builder.add(node, "Mul", [result, quantized.row_scales])
    builder.take_over(weight, result, rows)
