"""The layers of a prepared model: its nodes that have weights, each seen as a matrix."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from quantry.catalog.forms import Form
from quantry.engine.compute.halves import widened
from quantry.engine.tensors.arrays import Array

_ALL = slice(None)
# A slab has about so many values, and enough columns for quick matmuls. Both are judgements.
_SLAB_VALUES, _FEWEST_SLAB_COLUMNS = 1 << 22, 1024


@dataclass(frozen=True, eq=False)
class Weight:
    """One constant operand. As a matrix, it has a column for each output channel."""

    node: str
    index: int
    stored: Array
    """Its values as they are kept, which may be in a file and in 16 bits."""
    order: tuple[int, ...]
    """The transposition that puts the axes of the rows first, input channels innermost."""
    row_axes: int
    output: str
    """The tensor that it computes, bias included."""
    bias: Array | None = None
    bias_node: str | None = None
    """The Add that holds a MatMul's bias."""
    before_bias: str | None = None
    """What such a MatMul computes before its bias."""

    @property
    def array(self) -> Array:
        """Its values in float32, laid out as the node takes them."""
        return widened(self.stored)

    @property
    def ordered_shape(self) -> tuple[int, ...]:
        """Its shape once transposed by `order`."""
        return tuple(self.stored.shape[axis] for axis in self.order)

    @property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns as a matrix."""
        rows = math.prod(self.ordered_shape[: self.row_axes])
        return rows, self.stored.size // rows

    def matrix(self, columns: slice | Array = _ALL) -> Array:
        """The weight as a matrix, or only some of its columns."""
        return widened(self.stored.transpose(self.order).reshape(self.shape)[:, columns])

    def from_matrix(self, matrix: Array) -> Array:
        """A matrix of this weight's size, laid out as the node takes it."""
        return matrix.reshape(self.ordered_shape).transpose(np.argsort(self.order))


@dataclass(frozen=True)
class Window:
    """How a convolution slides over its input."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    groups: int


@dataclass(frozen=True, eq=False)
class Layer:
    """What takes one form: a node with weights, or matmuls that share an input, as Q, K, V do."""

    op: str
    weights: tuple[Weight, ...]
    forms: tuple[Form, ...]
    input: str | None = None
    """The activations that the rows multiply, where the layer is that simple."""
    window: Window | None = None
    table: Weight | None = None
    """An embedding table that holds the same numbers, and is stored only once."""

    @property
    def name(self) -> str:
        """The name of its first node."""
        return self.weights[0].node

    @property
    def members(self) -> tuple[Weight, ...]:
        """Its weights and its tied table."""
        return (*self.weights, self.table) if self.table else self.weights

    @property
    def nodes(self) -> list[str]:
        """The names of the nodes that hold its members."""
        return list(dict.fromkeys(weight.node for weight in self.members))

    @property
    def is_matmul(self) -> bool:
        """Whether it is a plain matmul: its input, channels last, times its weights."""
        return self.input is not None and not self.window

    @property
    def is_table(self) -> bool:
        """Whether it is an embedding table, whose rows a Gather looks up."""
        return self.op == "Gather" and self.weights[0].order == (1, 0)

    @cached_property
    def is_non_negative(self) -> bool:
        """Whether no weight or bias is negative, as in a mel filter bank or an average.

        A Log or a Sqrt may rely on that. Rounding to nearest keeps signs and zeros, but GPTQ, a
        corrected bias and a shifted input do not.
        """
        arrays = (a for w in self.weights for a in (w.stored, w.bias) if a is not None)
        return all((one.flat[:64] >= 0).all() and widened(one).min() >= 0 for one in arrays)

    @property
    def taps(self) -> int:
        """The positions in a convolution's kernel. A matmul has one."""
        return math.prod(self.window.kernel) if self.window else 1

    @property
    def groups(self) -> int:
        """The groups of a convolution. A matmul has one."""
        return self.window.groups if self.window else 1

    @property
    def channels(self) -> int:
        """The number of its input's channels."""
        return self.weights[0].shape[0] // self.taps * self.groups

    @property
    def size(self) -> int:
        """The number of values in its weights."""
        return sum(weight.stored.size for weight in self.weights)

    @property
    def columns(self) -> int:
        """The number of its output channels, over all its weights."""
        return sum(weight.shape[1] for weight in self.weights)

    def matrix(self, columns: slice = _ALL) -> Array:
        """Its weights side by side as a new matrix, or only some neighbouring columns of that."""
        (start, stop, _), parts = columns.indices(self.columns), []
        for weight in self.weights:
            parts.append(weight.matrix(slice(max(start, 0), max(stop, 0))))
            start, stop = start - weight.shape[1], stop - weight.shape[1]
        return np.ascontiguousarray(np.hstack(parts))


def slabs(rows: int, columns: int, fewest: int = 1) -> list[slice]:
    """The runs of columns in which a large matrix is worked on, so that no copy of it is whole."""
    count = max(
        -(-columns // max(_SLAB_VALUES // rows, _FEWEST_SLAB_COLUMNS)), min(fewest, columns)
    )
    return [slice(*ends) for ends in pairwise(columns * at // count for at in range(count + 1))]
