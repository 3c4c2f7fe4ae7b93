"""What a model asks to be fed, and what the recipe says about each input."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.name_patterns import matching
from quantry.errors import InputError
from quantry.files.wording import shape_text
from quantry.schemas.inputs import AudioRule, Fill, ImageRule, InputRule

Dim = int | str | None
"""A fixed size, the name of a free axis, or a free axis with no name."""
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Input:
    """One input of a model, with what the recipe says about it."""

    name: str
    dtype: np.dtype[Any]
    """The element type. It is `object` for strings, as the runtime takes them."""
    dims: tuple[Dim, ...] | None
    """The declared axes, or None when even the rank is unknown."""
    optional: bool = False
    fill: Fill | None = None
    image: ImageRule | None = None
    audio: AudioRule | None = None

    @property
    def required(self) -> bool:
        """Whether the data has to hold this input."""
        return self.fill is None and not self.optional

    @property
    def fixed_batch(self) -> int | None:
        return self.dims[0] if self.dims and isinstance(self.dims[0], int) else None

    @property
    def batch_axis(self) -> int:
        """The index of the batch axis: the first, unless another is named as the batch."""
        named = (i for i, dim in enumerate(self.dims or ()) if "batch" in str(dim).lower())
        return next(named, 0)

    def takes(self, shape: Shape) -> bool:
        return self.dims is None or fits(shape, self.dims)


def fits(shape: Shape, dims: Sequence[Dim]) -> bool:
    """Whether a shape has the rank and the fixed sizes of these axes."""
    return len(shape) == len(dims) and all(
        size == dim for size, dim in zip(shape, dims, strict=True) if isinstance(dim, int)
    )


def model_inputs(model: ir.Model, rules: Sequence[InputRule]) -> dict[str, Input]:
    """The inputs in the model's order, without the initializers that it lists among them."""
    graph = model.graph
    declared = (_declared(value) for value in graph.inputs if value.name not in graph.initializers)
    inputs = {each.name: each for each in declared}
    ruled = {name: rule for rule in rules for name in matching(rule.name, inputs, "input")}
    return {name: _ruled(each, ruled.get(name)) for name, each in inputs.items()}


def _declared(value: ir.Value) -> Input:
    name, optional = value.name or "", isinstance(value.type, ir.OptionalType)
    kind = value.type.elem_type if value.type and optional else value.type
    if not isinstance(kind, ir.TensorType) or kind.dtype == ir.DataType.UNDEFINED:
        what = "a sequence" if isinstance(kind, ir.SequenceType) else "not a plain tensor"
        raise InputError(
            "unsupported_input",
            f"The model's input {name!r} is {what}, and only tensors can be fed. "
            "Export the model with one input for each tensor.",
        )
    dtype = kind.dtype.numpy()
    if dtype.kind not in "biufO" or dtype.isbuiltin != 1:
        raise InputError(
            "unsupported_input",
            f"The model's input {name!r} is {dtype.name}, which NumPy files cannot hold. "
            "Export the model with float32 or float16 inputs.",
        )
    if (declared := declared_dims(value)) is None:
        return Input(name, dtype, None, optional)
    dims = list(declared)
    if len(dims) > 2 and not isinstance(dims[1], int):
        dims[1] = _convolved_channels(value) or dims[1]
    return Input(name, dtype, tuple(dims), optional)


def declared_dims(value: ir.Value) -> tuple[Dim, ...] | None:
    """The axes that the model declares for an input or output, or None if it declares no rank."""
    return None if value.shape is None else tuple(map(_dim, value.shape))


def _dim(dim: int | ir.SymbolicDim) -> Dim:
    if isinstance(dim, int):
        return dim if dim >= 0 else None  # some exporters write a free axis as -1
    return None if dim.value in (None, "", "?") else str(dim.value)


def _convolved_channels(value: ir.Value) -> int | None:
    """The number of channels that a first convolution needs, which exporters often leave free."""
    for node, position in value.uses():
        if node.op_type == "Conv" and not node.domain and position == 0 and len(node.inputs) > 1:
            weight = node.inputs[1]
            with suppress(ValueError, TypeError):  # the runtime will say what is wrong with it
                tensor = ir.convenience.get_const_tensor(weight) if weight else None
                if tensor is not None and len(tensor.shape) > 2:
                    return tensor.shape.numpy()[1] * node.attributes.get_int("group", 1)
    return None


def _ruled(declared: Input, rule: InputRule | None) -> Input:
    if rule is None:
        return declared
    dims = declared.dims
    if rule.shape is not None:
        if dims is not None and not (
            len(dims) == len(rule.shape)
            and all(a == b for a, b in zip(dims, rule.shape, strict=True) if isinstance(a, int))
        ):
            raise InputError(
                "shape_mismatch",
                f"The recipe gives {declared.name!r} the shape {shape_text(rule.shape)}, but the "
                f"model takes {shape_text(dims)}.",
            )
        # An empty cache's length stays free, for data or a benchmark that has a past.
        dims = tuple("past" if dim == 0 and rule.fill == "empty" else dim for dim in rule.shape)
    return replace(declared, dims=dims, fill=rule.fill, image=rule.image, audio=rule.audio)
