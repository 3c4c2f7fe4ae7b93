"""Telling the rows of a batch apart, so that a row is recognised in whichever batch it lies.

No model says which of its axes is the batch. Where Quantry made the batches itself, it knows.
Otherwise it takes an input's first axis for the batch unless something speaks against that, because
missing a repeated row could pass a model on samples that it was calibrated on.
"""

import re
from collections.abc import Iterator, Mapping

import onnx_ir as ir

from quantry.engine.data.signature import Input, declared_dims
from quantry.engine.tensors.arrays import Array, Feed

BatchAxes = dict[str, int]
"""The axis along which each input holds the rows. An input that all rows share has none."""

_NOT_A_BATCH = re.compile(r"seq|len|time|token|frame|step|chan|height|width|^[tlchw]$", re.I)


class RowFinder:
    """Finds the rows in the feeds of one model."""

    def __init__(self, model: ir.Model, inputs: Mapping[str, Input], batch: int, most: int) -> None:
        """`batch` is the number of rows that Quantry itself put into each run.

        A run that would have more than `most` rows is taken as one sample.
        """
        self._inputs, self._batch, self._most = inputs, batch, most
        leaders = (each for each in inputs.values() if may_lead_a_batch(each, model))
        self._leaders = sorted(leaders, key=lambda each: not _names_its_batch(each))

    @property
    def rows_are_independent(self) -> bool:
        """Whether the model looks as if it answered each row alone, so that rows may be moved."""
        return bool(self._leaders)

    def axes(self, feed: Feed) -> BatchAxes:
        """Where the feed holds its rows. The result is empty if it is a single sample."""
        if self._batch > 1:
            fixed = (each for each in self._inputs.values() if each.fixed_batch == self._batch)
            return self._following(next(fixed), self._batch, feed)
        leader = next((each for each in self._leaders if each.name in feed), None)
        if leader is None or (leader.dims is None and feed[leader.name].ndim < 2):
            return {}
        count = feed[leader.name].shape[leader.batch_axis]
        if not 1 < count <= self._most:
            return {}
        axes = self._following(leader, count, feed)
        agree = all(
            name in axes or array.ndim < 2 or self._inputs[name].fill
            for name, array in feed.items()
        )
        return axes if agree or _names_its_batch(leader) else {}

    def _following(self, leader: Input, count: int, feed: Feed) -> BatchAxes:
        dim = leader.dims[leader.batch_axis] if leader.dims else None
        found = {}
        for name, array in feed.items():
            dims = self._inputs[name].dims or ()
            same_name = isinstance(dim, str) and dim in dims
            axis = dims.index(dim) if same_name else self._inputs[name].batch_axis
            if array.shape[axis : axis + 1] == (count,):
                found[name] = axis
        return found


def rows_in(feed: Feed, axes: BatchAxes) -> Iterator[Feed]:
    """Each row as a batch of one."""
    count = next((feed[name].shape[axis] for name, axis in axes.items()), 1)
    return (row_of(feed, axes, index) for index in range(count))


def row_of(feed: Feed, axes: BatchAxes, index: int) -> Feed:
    """One row as a batch of one."""
    return feed | {
        name: feed[name][(*[slice(None)] * axis, slice(index, index + 1))]
        for name, axis in axes.items()
    }


def is_blank(row: Feed, inputs: Mapping[str, Input], axes: BatchAxes) -> bool:
    """Whether the user's arrays hold only zeros in this row, as when a batch is padded."""
    given: list[Array] = [row[name] for name in axes if not inputs[name].fill]
    return not any(array.astype(bool).any() for array in given)


def _names_its_batch(each: Input) -> bool:
    return "batch" in str(each.dims).lower()


def may_lead_a_batch(each: Input, model: ir.Model) -> bool:
    """Whether nothing speaks against this input having a batch axis."""
    if each.fill or each.dims == ():
        return False
    if each.dims is None or _names_its_batch(each):
        return True
    first, rank = each.dims[0], len(each.dims)
    is_vector = rank == 1 and not each.dtype.hasobject
    is_picture = rank == 3 and first == 3
    if is_vector or is_picture or (isinstance(first, str) and _NOT_A_BATCH.search(first)):
        return False
    # A model answers for each row of a batch, so some output can have that axis too.
    outputs = [declared_dims(value) for value in model.graph.outputs]
    return not outputs or any(
        dims is None or (dims and (first in dims[:2] or not isinstance(dims[0], int)))
        for dims in outputs
    )
