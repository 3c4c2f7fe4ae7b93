"""Working through a stream in steps, with a state that each step hands to the next."""

from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from quantry.engine.calibration.workload import TimedRun
from quantry.engine.compute.parallel import ordered_map
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.signature import Input, model_inputs
from quantry.engine.data.stored import Spool
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import WHOLE, Sessions
from quantry.engine.graph.name_patterns import literally, matching
from quantry.engine.loops.streams import OverStream, plain_states
from quantry.engine.tasks.interface import Play
from quantry.engine.tasks.one_run import OneRunTask
from quantry.engine.tasks.stream_data import StreamReader
from quantry.engine.tensors.arrays import Feed

# These are judgements: the steps that calibrate, and those that are timed.
_CALIBRATED_STEPS, _TIMED_STEPS = 512, 64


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
        return StreamReader(self, self._all_inputs, set(self._states.values())).read(path)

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
