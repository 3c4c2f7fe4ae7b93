"""How far a correct kernel's matmul may be from the float equivalent's, computed in that graph.

Rounding errors follow the size of a sum's terms, not of the sum, which may cancel to nothing. The
same matmul on the squared operands gives that size for each element.
"""

import numpy as np
import onnx_ir as ir

from quantry.engine.float_lowering.rewriting import Rewrite
from quantry.engine.graph.editor import Editor
from quantry.engine.graph.inspect import is_op, source
from quantry.engine.graph.quantized import MOVES_VALUES
from quantry.engine.kernel_check.layers import MULTIPLYING
from quantry.engine.tensors.arrays import Array

_HALF_STEP = 1 / 254  # of 8-bit rounding, as a share of the peak
# Eight standard deviations of uniform rounding, in half steps: chance never reaches that.
_DEVIATIONS = 8 / 3**0.5  # eight standard deviations, in half steps
_AXES_AS_INPUT = 18
_CARRIERS = ("Cast", "Relu", "Clip", "Add", "Mul", "QuantizeLinear", "DequantizeLinear")


class Tolerance:
    """Adds the nodes that compute the error allowed in each element of a layer's result."""

    def __init__(self, editor: Editor, share: float, rounds_input: bool) -> None:
        self._editor, self._share, self._rounds_input = editor, share, rounds_input

    def of(self, value: ir.Value, before: set[str]) -> ir.Value | None:
        """The tolerance of a value, in its own unit.

        It is None if no matmul or convolution lies between the value and the tensors named in
        `before`.
        """
        node = value.producer()
        if node is None or value.name in before:
            return None
        r = Rewrite(self._editor, node)
        if is_op(node, *MULTIPLYING):
            return self._of_matmul(r)
        if not is_op(node, *_CARRIERS, *MOVES_VALUES):
            return None
        for index in range(2 if is_op(node, "Add", "Mul") else 1):
            if carried := self.of(source(node, index), before):
                return self._carry(r, carried, other=1 - index)
        return None

    def _carry(self, r: Rewrite, carried: ir.Value, other: int) -> ir.Value:
        op_type = r.node.op_type
        if op_type in MOVES_VALUES:
            return r.add_like(op_type, [carried, *r.node.inputs[1:]])
        if op_type in ("Cast", "Relu", "Clip"):
            return carried
        size = r.add("Abs", r.floats(other))
        if op_type == "Add":
            return r.add("Add", carried, r.add("Mul", size, _number(self._share)))
        return r.add("Div" if op_type == "QuantizeLinear" else "Mul", carried, size)

    def _of_matmul(self, r: Rewrite) -> ir.Value:
        count = len(r.node.inputs) if is_op(r.node, "Einsum") else 2
        x, *weights = (r.floats(index) for index in range(count))

        def multiplied(*operands: ir.Value | Array) -> ir.Value:
            no_bias = [np.zeros(1, np.float32)] if is_op(r.node, "Gemm") else []
            return r.add_like(r.node.op_type, [*operands, *no_bias], without=["alpha"])

        errors = r.add("Mul", r.add("Abs", x), _number(self._share))
        if self._rounds_input:
            half_steps = r.add("Mul", self._peaks(r, x), _number(_HALF_STEP))
            half_steps = r.add("Expand", half_steps, r.add("Shape", x))
            errors = r.add("Add", errors, r.add("Mul", half_steps, _number(_DEVIATIONS)))
        allowed = r.add("Sqrt", multiplied(*(r.add("Mul", one, one) for one in (errors, *weights))))
        if self._rounds_input:  # and they may all round the same way
            allowed = r.add("Add", allowed, r.add("Abs", multiplied(half_steps, *weights)))
        return r.add("Mul", allowed, _number(abs(r.setting("alpha", 1))))

    def _peaks(self, r: Rewrite, x: ir.Value) -> ir.Value:
        axes = [0 if r.setting("transA") else -1]
        if self._editor.opset < _AXES_AS_INPUT:
            return r.add("ReduceMax", r.add("Abs", x), axes=axes)
        return r.add("ReduceMax", r.add("Abs", x), np.array(axes, np.int64))


def _number(value: float) -> Array:
    return np.array(value, np.float32)
