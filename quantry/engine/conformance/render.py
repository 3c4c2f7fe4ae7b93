"""A draft as an ONNX model of one operand type: float, or QDQ with integer inputs and outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx import helper

from quantry.catalog.operators import OPERATORS
from quantry.engine.conformance.draft import Draft, Step, Tensor, as_model
from quantry.engine.tensors.arrays import Array, Feed

OPERAND_TYPES = ("float32", "float16", "uint8", "int8", "uint16", "int16")
_WEIGHT_LIMIT = 64
"""Two products of this and 255 fit the int16 in which x86 without VNNI adds them."""
_NARROWEST_RANGE = 1.0
"""A narrower one would turn a step of its operands into many of its own."""


@dataclass(frozen=True)
class _TensorParams:
    scale: Array
    zero_point: Array
    axis: int | None = None

    def quantize(self, values: Array) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(values.ndim)]
        steps = np.rint(values / self.scale.reshape(shape)) + self.zero_point.reshape(shape)
        limits = np.iinfo(self.zero_point.dtype)
        return np.asarray(steps.clip(limits.min, limits.max), self.zero_point.dtype)


def render(draft: Draft, operand_type: str) -> tuple[ir.Model, Feed]:
    """A draft as a model of this operand type, with its inputs."""
    dtype = np.dtype(operand_type)
    writer = _Writer(dtype) if dtype.kind == "f" else _QdqWriter(dtype, draft.rng)
    for step in draft.steps:
        writer.write(step)
    feed = {tensor.name: writer.stored(tensor) for tensor in draft.inputs}
    outputs = {tensor.name: writer.stored(tensor) for tensor in draft.outputs}
    model = as_model(writer.nodes, feed, outputs, writer.constants)
    return ir.from_proto(onnx.shape_inference.infer_shapes(model, strict_mode=True)), feed


class _Writer:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}

    def stored(self, tensor: Tensor) -> Array:
        return tensor.values.astype(self.dtype) if tensor.is_float else tensor.values

    def write(self, step: Step) -> None:
        inputs = [self._read(tensor) for tensor in step.inputs]
        self._node(step.op, inputs, [tensor.name for tensor in step.outputs], **step.attributes)

    def _read(self, tensor: Tensor | None) -> str:
        if tensor is not None and tensor.origin == "constant":
            self.constants[tensor.name] = self.stored(tensor)
        return tensor.name if tensor else ""

    def _node(self, op: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        while not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(op, inputs, outputs, outputs[0], **attributes))


class _QdqWriter(_Writer):
    """Writes QDQ, with a DequantizeLinear for each reader so that any group can move whole."""

    def __init__(self, dtype: np.dtype[Any], rng: np.random.Generator) -> None:
        super().__init__(dtype)
        self._rng = rng
        self._params: dict[Tensor, _TensorParams] = {}

    def stored(self, tensor: Tensor) -> Array:
        return (
            self._params[tensor].quantize(tensor.values)
            if tensor in self._params
            else tensor.values
        )

    def write(self, step: Step) -> None:
        inputs = [self._operand(step, i, t) if t else "" for i, t in enumerate(step.inputs)]
        results = [f"{t.name}_float" if t.is_float else t.name for t in step.outputs]
        self._node(step.op, inputs, results, **step.attributes)
        moves = OPERATORS[step.op].range == "input" or step.op == "Pad"
        for tensor, result in zip(step.outputs, results, strict=True):
            if tensor.is_float:
                self._params[tensor] = self._params_of(step, 0) if moves else self._covering(tensor)
                self._convert("QuantizeLinear", result, tensor.name, tensor)

    def _operand(self, step: Step, index: int, tensor: Tensor) -> str:
        if tensor not in self._params and (params := self._new_params(step, index, tensor)):
            self._params[tensor] = params
        name = self._read(tensor)
        if tensor not in self._params:
            return name
        dequantized = f"{step.outputs[0].name}_operand{index}"
        self._convert("DequantizeLinear", name, dequantized, tensor)
        return dequantized

    def _new_params(self, step: Step, index: int, tensor: Tensor) -> _TensorParams | None:
        operator = OPERATORS[step.op]
        if index == operator.bias:
            data, weight = self._params_of(step, 0), self._params_of(step, 1)
            scale = np.asarray(data.scale * weight.scale)
            return _TensorParams(scale, np.zeros(scale.shape, np.int32), 0 if scale.ndim else None)
        if step.op == "Pad" and index == 2:
            return self._params_of(step, 0)
        multiplied = index in operator.weights and operator.range == "observed"
        if multiplied and tensor.origin == "constant":
            return self._for_weight(tensor)
        if multiplied and index == 1 and tensor.origin == "input" and self.dtype == np.int8:
            return self._for_weight(tensor)  # or the matmul could saturate all the same
        quantized = operator.data is None or index in operator.data or multiplied
        return self._covering(tensor) if quantized else None

    def _params_of(self, step: Step, index: int) -> _TensorParams:
        tensor = step.inputs[index]
        assert tensor is not None
        return self._params[tensor]

    def _covering(self, tensor: Tensor) -> _TensorParams:
        """Parameters a little wider than the values, at random, to avoid exact ties."""
        low, high = min(float(tensor.values.min()), 0), max(float(tensor.values.max()), 0)
        limits = np.iinfo(self.dtype)
        symmetric = self._rng.random() < 0.3
        if symmetric:
            low, high = min(low, -high), max(high, -low)
        width = max(high - low, _NARROWEST_RANGE) * self._rng.uniform(1.02, 1.3)
        scale = width / (limits.max - limits.min)
        middle = (limits.min + limits.max + 1) // 2
        # 8-bit ranges end at the lowest value, so that some results clamp, and a Relu's at 0.
        below = (width - (high - low)) / 2 if limits.bits > 8 else 0
        zero_point = middle if symmetric else limits.min + round((below - low) / scale)
        return _TensorParams(np.array(scale, np.float32), np.array(zero_point, self.dtype))

    def _for_weight(self, tensor: Tensor) -> _TensorParams:
        axis = tensor.channel_axis if self._rng.random() < 0.6 else None
        others = tuple(index for index in range(tensor.rank) if index != axis)
        scale = np.asarray(np.abs(tensor.values).max(others) / _WEIGHT_LIMIT, np.float32)
        if self.dtype == np.uint8 and axis is None and self._rng.random() < 0.5:
            return _TensorParams(scale, np.array(128, np.uint8))
        return _TensorParams(scale, np.zeros(scale.shape, np.int8), axis)

    def _convert(self, op: str, source: str, result: str, tensor: Tensor) -> None:
        params = self._params[tensor]
        parameters = {
            f"{tensor.name}_scale": params.scale,
            f"{tensor.name}_zero": params.zero_point,
        }
        self.constants |= parameters
        self._node(op, [source, *parameters], [result], axis=params.axis)
