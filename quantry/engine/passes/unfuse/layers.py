"""Convolutions and matmuls that were fused with an activation, a scaling or a transposition."""

from typing import Any

import onnx_ir as ir

from quantry.engine.graph.inspect import attribute
from quantry.engine.graph.signatures import schema_of
from quantry.engine.passes.unfuse.expansion import Expansion, Results, float32

_ACTIVATION_PARAMS = {"LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}


def fused_conv(new: Expansion) -> Results:
    """Expand FusedConv, which computes activation(Conv(x, w, b) + z)."""
    x, weight, bias, residual = new.inputs(4)
    total = new.plus(new.main("Conv", x, weight, bias, **_layer_attributes(new.node)), residual)
    kind, params = attribute(new.node, "activation"), attribute(new.node, "activation_params", ())
    if kind == "Clip":
        return [new.add("Clip", total, *map(float32, params))]
    return _activated(new, total, dict(zip(_ACTIVATION_PARAMS.get(kind, ()), params, strict=False)))


def fused_gemm(new: Expansion) -> Results:
    """Expand FusedGemm, which computes activation(Gemm(a, b, c))."""
    settings = {
        name.removeprefix("activation_"): attr.value
        for name, attr in new.node.attributes.items()
        if name.startswith("activation_")
    }
    total = new.main("Gemm", *new.inputs(3), **_layer_attributes(new.node))
    return _activated(new, total, settings)


def fused_matmul(new: Expansion) -> Results:
    """Expand FusedMatMul, which transposes its operands and scales their product."""
    operands = [
        _transposed(new, value, side) for value, side in zip(new.inputs(2), "AB", strict=True)
    ]
    if None in operands:
        return None
    result, alpha = new.main("MatMul", *operands), attribute(new.node, "alpha", 1.0)
    return [result if alpha == 1 else new.add("Mul", result, float32(alpha))]


def _layer_attributes(node: ir.Node) -> dict[str, Any]:
    return {name: attr for name, attr in node.attributes.items() if "activation" not in name}


def _activated(new: Expansion, value: ir.Value | None, settings: dict[str, float]) -> Results:
    if not (kind := attribute(new.node, "activation")):
        return [value]
    schema = schema_of(kind, new.editor.opset)
    if schema is None or schema.deprecated:
        return None
    return [new.add(kind, value, **{k: v for k, v in settings.items() if k in schema.attributes})]


def _transposed(new: Expansion, value: ir.Value | None, side: str) -> ir.Value | None:
    """Apply `transBatch`, which moves the first axis to the last but one, and then `trans`."""
    swaps, rotates = (attribute(new.node, f"{name}{side}") for name in ("trans", "transBatch"))
    rank = new.rank(value)
    if not (swaps or rotates) or rank == 1:
        return value
    if rank is None:
        return None
    order = [*range(1, rank - 1), 0, rank - 1] if rotates else list(range(rank))
    if swaps:
        order[-2:] = order[-1], order[-2]
    return new.add("Transpose", value, perm=order)
