"""Embedding tables that stay in int8: only the rows that are looked up become float."""

from quantry.engine.emit.builder import Builder
from quantry.engine.emit.folded import FLOAT, along_columns
from quantry.engine.graph.inspect import attribute, source
from quantry.engine.graph.layers import Weight
from quantry.engine.plan.plan import Codes


def look_up_rows(builder: Builder, weight: Weight, codes: Codes) -> None:
    node = builder.named[weight.node]
    axis, indices = attribute(node, "axis", 0), source(node, 1)
    table = builder.stored_either_way(node, weight.from_matrix(codes.values), "int8")
    rows = builder.add(node, "Gather", [table, indices], axis=axis)
    if weight.array.ndim == 1:  # a vector has one scale
        factors = builder.constant(codes.scales.reshape(()), f"{node.name}/scale")
    else:
        scales = builder.stored(node, along_columns(weight, codes.scales), "scales")
        factors = builder.add(node, "Gather", [scales, indices], axis=axis)
    result = builder.add(node, "Mul", [builder.add(node, "Cast", [rows], to=FLOAT), factors])
    if codes.row_scales is not None:
        result = builder.add(node, "Mul", [result, codes.row_scales])
    builder.take_over(weight, result, rows)
