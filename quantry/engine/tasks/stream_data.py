"""Reading data as whole streams, whether it was saved as streams or as their single steps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from quantry.engine.context import Context
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.reader import read_samples
from quantry.engine.data.samples import Caption, Sample, Samples
from quantry.engine.data.signature import Input
from quantry.engine.tasks.interface import Task
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError
from quantry.files.datasets import inspect_dataset

# These are judgements: the streams that one long one is cut into, and the least and the most steps
# in each.
_CUT_STREAMS, _FEWEST_STEPS, _MOST_STEPS = 16, 8, 512


@dataclass(frozen=True)
class StreamReader:
    """Gives samples whose arrays have a first axis of steps, and which hold no states."""

    task: Task
    inputs: Mapping[str, Input]
    states: Collection[str]
    """The inputs that the loop feeds."""

    def read(self, path: Path) -> Samples:
        """Opens a dataset."""
        if inspect_dataset(path).format != "audio" and (runs := self._as_runs(path)) is not None:
            return self._streams_of(runs)
        streams = self._open(path, self.task.context, stepped=True)

        def read(position: int) -> Sample:
            sample = streams.read(position)
            return Sample(self._without_states(sample.feed), captions=sample.captions)

        return Samples(read, streams.positions, streams.digests)

    def _as_runs(self, path: Path) -> Samples | None:
        """None says that the samples have another shape than one run of the model."""
        trial = Context(self.task.context.scratch)
        try:
            runs = self._open(path, trial, stepped=False)
        except InputError as error:
            if error.code == "shape_mismatch":
                return None
            raise
        for notice in trial.warnings:
            self.task.context.warn(notice.code, notice.message)
        return runs

    def _open(self, path: Path, context: Context, stepped: bool) -> Samples:
        """Reads whole streams if `stepped`, and otherwise runs whose batch may be of any size."""
        inputs = {name: self._as_saved(each, stepped) for name, each in self.inputs.items()}
        processing = replace(self.task.processing, streams=stepped)
        return read_samples(path, self.task.setup.first.model, inputs, context, processing)

    def _as_saved(self, each: Input, stepped: bool) -> Input:
        dims = each.dims
        if each.name in self.states:
            return replace(each, dims=None, optional=True, fill=None)
        if dims and stepped:
            fixed = (one if isinstance(one, int) else None for one in dims)
            return replace(each, dims=("steps", *fixed))
        if dims and dims[0] == 1 and dims[1:]:
            return replace(each, dims=(None, *dims[1:]))
        return each

    def _without_states(self, feed: Feed) -> Feed:
        return {name: own for name, own in feed.items() if name not in self.states}

    def _streams_of(self, runs: Samples) -> Samples:
        """A run with several rows is a stream. Otherwise the runs are the steps of one stream."""
        are_streams = any(
            own.ndim > 1 and len(own) > 1 and (self.inputs[name].fixed_batch or 1) == 1
            for name, own in self._without_states(runs[0].feed).items()
        )
        length = 1
        if not are_streams:
            length = int(np.clip(len(runs) // _CUT_STREAMS, _FEWEST_STEPS, _MOST_STEPS))
            said = f"The samples were read as steps, and cut into streams of {length}."
            self.task.remarks.append(said)

        def read(position: int) -> Sample:
            start = position * length
            chosen = range(start, min(start + length, len(runs)))
            feeds = [self._without_states(runs.read(index).feed) for index in chosen]
            feed = _rows_as_steps(feeds[0]) if are_streams else self._stacked(feeds)
            return Sample(feed, captions=(Caption(f"the stream from sample {start}"),))

        positions = range(max(len(runs) // length, 1))
        return Samples(read, positions, [feed_digest(read(one).feed) for one in positions])

    def _stacked(self, steps: Sequence[Feed]) -> Feed:
        try:
            return {
                name: np.stack([step[name] for step in steps]) if own.ndim else own
                for name, own in steps[0].items()
            }
        except ValueError as error:
            raise self.task.mismatch("the steps of a stream differ in shape") from error


def _rows_as_steps(feed: Feed) -> Feed:
    return {name: own[:, None] if own.ndim else own for name, own in feed.items()}
