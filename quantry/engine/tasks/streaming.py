"""Working through a stream in steps, with a state that each step hands to the next."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from quantry.engine.calibration.workload import TimedRun
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.context import Context
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.reader import read_samples
from quantry.engine.data.samples import Caption, Sample, Samples
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.data.stored import Spool
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import Sessions
from quantry.engine.graph.name_patterns import literally, matching
from quantry.engine.loops.streams import OverStream, plain_states
from quantry.engine.tasks.interface import WHOLE, Play
from quantry.engine.tasks.one_run import OneRunTask
from quantry.engine.tensors.arrays import Feed
from quantry.errors import InputError
from quantry.files.datasets import inspect_dataset

# These are judgements: the steps that calibrate, and that are timed; and the streams that one long
# one is cut into, with the least and the most steps in each.
_CALIBRATED_STEPS, _TIMED_STEPS = 512, 64
_CUT_STREAMS, _FEWEST_STEPS, _MOST_STEPS = 16, 8, 512


class Streaming(OneRunTask):
    """A sample is a whole stream, and the outputs of all its steps are judged together."""

    loops = True
    labels = "none"

    def prepare(self) -> None:
        super().prepare()
        stated, model = self.setup.recipe.states, self.setup.first.model
        self._states = {
            matching(literally(output), self.outputs, "output")[0]: matching(
                literally(name), self._all_inputs, "input"
            )[0]
            for output, name in (plain_states(model) if stated is None else stated).items()
        }
        if not self._states or len(self._states) in (len(self.outputs), len(self._all_inputs)):
            raise self.mismatch("it needs `states`, and one more input and output beside them")
        fed = ", ".join(f"{output!r} feeds {name!r}" for output, name in self._states.items())
        self.remarks.append(f"Each stream starts from states of zero, and then {fed}.")

    @cached_property
    def _all_inputs(self) -> dict[str, Input]:
        return model_inputs(self.setup.first.model, self.setup.recipe.inputs)

    @property
    def main(self) -> str:
        return next(name for name in self.outputs if name not in self._states)

    def wrap(self, session: DeviceSession) -> OverStream:
        return OverStream(session, self._all_inputs, self._states)

    def read(self, path: Path) -> Samples:
        if inspect_dataset(path).format != "audio":
            trial = Context(self.context.scratch)
            try:
                runs = self._read(path, trial, stepped=False)
            except InputError as error:
                if error.code != "shape_mismatch":
                    raise
            else:
                for notice in trial.warnings:
                    self.context.warn(notice.code, notice.message)
                return self._of_runs(runs)
        streams = self._read(path, self.context, stepped=True)

        def read(position: int) -> Sample:
            sample = streams.read(position)
            return Sample(self._without_states(sample.feed), captions=sample.captions)

        return Samples(read, streams.positions, streams.digests)

    def _read(self, path: Path, context: Context, stepped: bool) -> Samples:
        """Reads whole streams if `stepped`, and otherwise runs whose batch may be of any size."""
        inputs = {}
        for name, each in self._all_inputs.items():
            dims = each.dims
            if name in self._states.values():
                inputs[name] = replace(each, dims=None, optional=True, fill=None)
            elif dims and stepped:
                inputs[name] = replace(
                    each, dims=("steps", *(one if isinstance(one, int) else None for one in dims))
                )
            else:
                inputs[name] = (
                    replace(each, dims=(None, *dims[1:]))
                    if dims and dims[0] == 1 and dims[1:]
                    else each
                )
        processing = replace(self.processing, streams=stepped)
        return read_samples(path, self.setup.first.model, inputs, context, processing)

    def _without_states(self, feed: Feed) -> Feed:
        return {name: own for name, own in feed.items() if name not in self._states.values()}

    def _of_runs(self, runs: Samples) -> Samples:
        """A run with several rows is a stream. Otherwise the runs are the steps of one stream."""
        first = self._without_states(runs[0].feed)
        is_stream = any(
            own.ndim > 1 and len(own) > 1 and (self._all_inputs[name].fixed_batch or 1) == 1
            for name, own in first.items()
        )
        length = (
            1 if is_stream else int(np.clip(len(runs) // _CUT_STREAMS, _FEWEST_STEPS, _MOST_STEPS))
        )
        if not is_stream:
            self.remarks.append(
                f"The samples were read as steps, and cut into streams of {length}."
            )

        def read(position: int) -> Sample:
            start = position * length
            feeds = [
                self._without_states(runs.read(i).feed)
                for i in range(start, min(start + length, len(runs)))
            ]
            try:
                feed = {
                    name: own
                    if not own.ndim
                    else own[:, None]
                    if is_stream
                    else np.stack([one[name] for one in feeds])
                    for name, own in feeds[0].items()
                }
            except ValueError as error:
                raise self.mismatch("the steps of a stream differ in shape") from error
            return Sample(feed, captions=(Caption(f"the stream from sample {start}"),))

        positions = range(max(len(runs) // length, 1))
        return Samples(
            read, positions, [feed_digest(read(position).feed) for position in positions]
        )

    def part_samples(self, floats: Sessions, samples: Samples) -> list[Samples]:
        """Steps from all over the streams, with the states that the float model has there."""
        stream, spool = self.wrap(floats[0]), Spool(self.context.scratch)
        each = -(-_CALIBRATED_STEPS // max(len(samples), 1))

        def drawn(index: int) -> list[Feed]:
            feed = samples[index].feed
            count = max(len(own) for own in feed.values() if own.ndim)
            chosen = set(np.linspace(0, count - 1, each).round().astype(int).tolist())
            return [own for step, (own, _) in enumerate(stream.steps(feed)) if step in chosen]

        steps = {
            feed_digest(feed): {name: spool.add(np.asarray(own)) for name, own in feed.items()}
            for feeds in ordered_map(drawn, range(len(samples)))
            for feed in feeds
        }
        digests = sorted(steps)

        def read(position: int) -> Sample:
            return Sample({name: own.load() for name, own in steps[digests[position]].items()})

        return [Samples(read, range(len(digests)), digests)]

    def timed_runs(self, floats: Sessions, sample: Sample) -> list[list[TimedRun]]:
        return [[TimedRun(next(self.wrap(floats[0]).steps(sample.feed))[0])]]

    def plays(self, floats: Sessions, sample: Sample) -> Mapping[str, Play]:
        feed = {name: own[:_TIMED_STEPS] if own.ndim else own for name, own in sample.feed.items()}
        return {WHOLE: lambda sessions: partial(self.wrap(sessions[0]).run, feed)}
