"""A random float graph as it grows. Each node is run at once, so every shape and range is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from quantry.engine.tensors.arrays import Array, Feed

_OPSET = 21
_IR_VERSION = 10
INPUT_LIMIT = 2.0
# Sizes below, at and past the widths of vectors, where kernels change their paths.
_CHANNELS = (2, 3, 4, 8, 16)
_FEATURES = (3, 5, 8, 16, 32, 33)


@dataclass(eq=False)
class Tensor:
    """A tensor of a draft, with the values that it has on the draft's inputs."""

    values: Array
    origin: Literal["input", "constant", "node"]
    channel_axis: int | None = None
    """For a weight, the axis along which it may have a scale for each output."""
    name: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def rank(self) -> int:
        return self.values.ndim

    @property
    def is_float(self) -> bool:
        return self.values.dtype.kind == "f"


@dataclass
class Step:
    """A node of a draft."""

    op: str
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    results: int = 1
    outputs: list[Tensor] = field(default_factory=list)

    def evaluate(self) -> list[Array]:
        """Run the node.

        Only ranges and shapes are taken from this, so the quickest runtime will do.
        """
        names = [f"x{index}" if tensor else "" for index, tensor in enumerate(self.inputs)]
        feed = {name: t.values for name, t in zip(names, self.inputs, strict=True) if t}
        results = [f"y{index}" for index in range(self.results)]
        model = as_model(
            [helper.make_node(self.op, names, results, **self.attributes)],
            feed,
            dict.fromkeys(results),
            {},
        )
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return list(session.run(None, feed))


class Draft:
    """A graph under construction, and the random choices that its nodes are drawn with."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.steps: list[Step] = []
        self.inputs: list[Tensor] = []
        self._activations: list[Tensor] = []
        self._read: set[Tensor] = set()

    @property
    def outputs(self) -> list[Tensor]:
        """The results that nothing reads.

        Indices count only if no earlier rounding affects them.
        """
        return [
            tensor
            for step in self.steps
            for tensor in step.outputs
            if tensor not in self._read
            and (tensor.is_float or all(t is None or t.origin != "node" for t in step.inputs))
        ]

    def add(self, step: Step, results: Sequence[Array]) -> None:
        name = f"{step.op.lower()}{len(self.steps)}"
        for index, tensor in enumerate(step.inputs):
            if tensor is None:
                continue
            self._read.add(tensor)
            if not tensor.name:
                tensor.name = f"{name}_in{index}"
                if tensor.origin == "input":
                    self.inputs.append(tensor)
        step.outputs = [Tensor(v, "node", name=f"{name}_out{i}") for i, v in enumerate(results)]
        self._activations += [tensor for tensor in step.outputs if tensor.is_float]
        self.steps.append(step)

    def integer(self, low: int, high: int) -> int:
        """A random integer between the two ends, both included."""
        return int(self.rng.integers(low, high, endpoint=True))

    def integers(self, low: int, high: int, count: int) -> list[int]:
        return [self.integer(low, high) for _ in range(count)]

    def one_of(self, *options: Any) -> Any:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.rng.random() < share)

    def axis(self, rank: int) -> int:
        """A random axis, counted from either end."""
        return self.integer(-rank, rank - 1)

    def operand(self, *ranks: int) -> Tensor:
        """An earlier result, by preference one that is still unread; or else a new input."""
        ranks = ranks or (2, 3, 4)
        fitting = [tensor for tensor in self._activations if tensor.rank in ranks]
        unread = [tensor for tensor in fitting if tensor not in self._read]
        if not fitting:
            return self.input(self.shape(self.one_of(*ranks)))
        found: Tensor = self.one_of(*(unread if unread and self.chance(0.7) else fitting))
        return found

    def partner(self, shape: Sequence[int]) -> Tensor:
        """A further operand of this shape: an earlier result, a constant or a new input."""
        fitting = [tensor for tensor in self._activations if tensor.shape == tuple(shape)]
        if fitting and self.chance(0.7):
            found: Tensor = self.one_of(*fitting)
            return found
        return self.input(shape) if self.chance() else Tensor(self.noise(shape), "constant")

    def shape(self, rank: int) -> list[int]:
        if rank == 4:
            return [self.integer(1, 2), self.one_of(*_CHANNELS), *self.integers(3, 7, 2)]
        return [*self.integers(1, 6, rank - 1), self.features()]

    def features(self) -> int:
        return int(self.one_of(*_FEATURES))

    def noise(self, shape: Sequence[int], limit: float = INPUT_LIMIT) -> Array:
        return np.asarray(self.rng.uniform(-limit, limit, shape), np.float32)

    def input(self, shape: Sequence[int]) -> Tensor:
        return Tensor(self.noise(shape), "input")

    def weight(self, shape: Sequence[int], terms: int, channel_axis: int | None = None) -> Tensor:
        """A random weight, scaled so that a sum of `terms` products is as large as its operands."""
        return Tensor(self.noise(shape, 1.5 / np.sqrt(terms)), "constant", channel_axis)

    def bias(self, *shape: int) -> Tensor | None:
        return Tensor(self.noise(shape, 0.5), "constant") if self.chance(0.7) else None


def fixed(values: Any, dtype: type = np.int64) -> Tensor:
    """A constant operand with these values."""
    return Tensor(np.asarray(values, dtype), "constant")


def as_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Feed,
    outputs: Mapping[str, Array | None],
    constants: Feed,
) -> onnx.ModelProto:
    """A model of these nodes, whose inputs and outputs are declared like the given arrays."""
    graph = helper.make_graph(
        nodes,
        "conformance",
        [_declared(name, like) for name, like in inputs.items()],
        [_declared(name, like) for name, like in outputs.items()],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _declared(name: str, like: Array | None) -> onnx.ValueInfoProto:
    if like is None:
        return helper.make_empty_tensor_value_info(name)
    kind = helper.np_dtype_to_tensor_dtype(like.dtype)
    return helper.make_tensor_value_info(name, kind, like.shape)
