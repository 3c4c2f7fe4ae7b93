"""Following the small integer tensors in which a graph computes shapes."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from quantry.catalog.operators import RESHAPING
from quantry.engine.graph.dimensions import Dim, Dims, product, quotient
from quantry.engine.graph.inspect import attribute

LONGEST = 16
"""Longer vectors are taken for data. It is a judgement: twice the 8 axes that few tensors reach."""
INTEGERS = (ir.DataType.INT64, ir.DataType.INT32)


def follow(node: ir.Node, known: Sequence[Dims | None]) -> Dims | None:
    """Work out the elements of a node's scalar or vector output from those of its inputs."""
    if not known or known[0] is None:
        return None
    if node.op_type in RESHAPING:
        return known[0]
    if any(k is None and value is not None for k, value in zip(known, node.inputs, strict=True)):
        return None
    operands = [item or () for item in known]
    match node.op_type:
        case "Cast" if attribute(node, "to") in INTEGERS:
            fits = all(isinstance(item, str) or abs(item) < 2**31 for item in operands[0])
            return operands[0] if fits else None
        case "Concat":
            return tuple(item for part in operands for item in part)
        case "Gather":
            data, indices = operands
            picked = [
                data[i] for i in indices if isinstance(i, int) and -len(data) <= i < len(data)
            ]
            return tuple(picked) if len(picked) == len(indices) else None
        case "Slice" if len(operands) >= 3:
            step = operands[4] if len(operands) > 4 and operands[4] else (1,)
            match *operands[1], *operands[2], *step:
                case int(start), int(end), 1:
                    return operands[0][start:end]
        case "Div" | "Equal" | "Mul" | "Where":
            if len({len(item) for item in operands} - {1}) > 1:
                return None
            columns = np.broadcast(*(np.array(item, object) for item in operands))
            results = [_element(node.op_type, *column) for column in columns]
            return None if None in results else tuple(r for r in results if r is not None)
    return None


def _element(op_type: str, a: Dim, b: Dim, c: Dim = 0) -> Dim | None:
    if op_type == "Where":
        return b if a else c
    negative = any(isinstance(item, int) and item < 0 for item in (a, b))
    symbolic = isinstance(a, str) or isinstance(b, str)
    if op_type == "Equal":
        return None if symbolic and not negative and a != b else int(a == b)
    if symbolic and negative:
        return None
    return product([a, b]) if op_type == "Mul" else quotient(a, b)
