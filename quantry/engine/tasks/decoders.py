"""What the tasks with a decoder share: its stages, its own samples, and the weight of its noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from quantry.engine.calibration.workload import TimedRun
from quantry.engine.compute.spill import spilled
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.devices.interface import DeviceSession
from quantry.engine.evaluation.application import Probing, Sessions
from quantry.engine.loops.decoder import Cache, Decoder, Decoding, Stage
from quantry.engine.tasks.interface import Task
from quantry.engine.tensors.arrays import Array, Feed

Sequencer = Callable[[int], tuple[Array, Feed]]
"""Gives the tokens of a sample, as [1, length], and the context that they are decoded in."""

TOP_TOKENS = 16
"""Only the likeliest tokens decide anything, so only their logits are kept and compared."""
# These are judgements. So many later steps of each sample calibrate a graph of their own, a branch,
# or a graph that the first step runs too.
_LATER_STEPS_OF_A_FILE, _LATER_STEPS_OF_A_BRANCH, _SAMPLES_A_LATER_STEP = 12, 2, 8
# An error of 1 in the likeliest logits counts as 20 dB, which puts usable models near 30 dB.
_LOGIT_POWER = 100.0
_CACHES_KEPT = 48


@dataclass(frozen=True)
class Decoders:
    """The decoder of the first step and that of later ones, which are mostly the same file."""

    first: Decoder
    later: Decoder
    first_part: int
    later_part: int

    @classmethod
    def of(cls, task: Task) -> "Decoders":
        """The decoders are the task's last parts."""
        genai, models = task.setup.configs.genai.model, task.setup.models
        roles = [role for role in models if role != "encoder"]
        found = [
            Decoder.of(models[role].model, genai.decoder.head_size if genai else None)
            for role in roles
        ]
        first, later = found[0], found[-1]
        if first is None or later is None:
            raise task.mismatch("it needs a decoder that takes `input_ids` and gives `logits`")
        if not later.pasts.keys() <= first.presents.keys():
            raise task.mismatch("its decoder does not give back the whole cache that it takes")
        return cls(first, later, len(models) - len(roles), len(models) - 1)

    @property
    def remark(self) -> str:
        """Says how later steps are run."""
        return "It decodes through its cache." if self.later.pasts else "It has no cache."

    def stages(self, sessions: Sessions) -> tuple[Stage, Stage]:
        return Stage(self.first, sessions[self.first_part]), Stage(
            self.later, sessions[self.later_part]
        )

    def start(self, sessions: Sessions, context: Feed) -> Decoding:
        """Begins to decode one sequence."""
        return Decoding(*self.stages(sessions), context)

    def part_samples(
        self, floats: Sessions, samples: Samples, sequence: Sequencer
    ) -> list[Samples]:
        """Each decoder's runs: every sequence whole, and some of its later steps.

        A later step's cache is a slice of the one that the whole sequence leaves, which is on disk.
        """

        @lru_cache(_CACHES_KEPT)
        def decoded(index: int) -> tuple[Array, Feed, Cache]:
            tokens, context = sequence(index)
            decoding = self.start(floats, context)
            decoding.step(tokens)
            return tokens, context, {key: spilled(one) for key, one in decoding.cache.items()}

        def feed(index: int, share: float) -> Feed:
            if not share:
                tokens, context = sequence(index)
                return self.first.feed(tokens, 0, {}, context)
            tokens, context, cache = decoded(index)
            at = max(round(share * (tokens.shape[1] - 1)), 1) if tokens.shape[1] > 1 else 0
            return self.later.feed(
                tokens[:, at : at + 1], at, self.later.shortened(cache, at), context
            )

        def runs(steps: list[tuple[int, float]]) -> Samples:
            digests = [f"{samples.digests[index]} {share}" for index, share in steps]
            return Samples(lambda at: Sample(feed(*steps[at])), range(len(steps)), digests)

        every = range(len(samples))
        later = [(index, share) for index in every for share in self._later_steps(index)]
        whole = [(index, 0.0) for index in every]
        if self.later_part == self.first_part:
            return [runs(sorted(whole + later))]
        return [runs(whole), runs(later)]

    def _later_steps(self, index: int) -> list[float]:
        count = int(index % _SAMPLES_A_LATER_STEP == 0)
        if self.later_part != self.first_part:
            count = _LATER_STEPS_OF_A_FILE
        elif self.later.has_branches:
            count = _LATER_STEPS_OF_A_BRANCH
        return [(step + 0.5) / count for step in range(count)] if self.later.pasts else []

    def probing(
        self, part: int, floats: Sessions, samples: Samples, sequence: Sequencer
    ) -> Probing:
        """Weighs a decoder's layers by its logits, on whole sequences where it takes them."""
        runs = self.part_samples(floats, samples, sequence)[part - self.first_part]
        decoder = self.first if part == self.first_part else self.later
        if part == self.first_part:
            runs = runs.take(i for i, digest in enumerate(runs.digests) if digest.endswith(" 0.0"))
        place = list(decoder.outputs).index(decoder.logits)
        return Probing(
            runs, lambda few: LogitNoise(few, floats[part], lambda _, outputs: outputs[place])
        )

    def timed_runs(
        self, floats: Sessions, tokens: Array, prompt: int, context: Feed
    ) -> list[list[TimedRun]]:
        """The first step, and a later one that stands for all the others."""
        steps, middle = (
            max(tokens.shape[1] - prompt, 1),
            max((prompt + tokens.shape[1]) // 2 - 1, 1),
        )
        if not self.later.pasts:
            return [[TimedRun(self.first.feed(tokens[:, :middle], 0, {}, context), steps)]]
        decoding = self.start(floats, context)
        decoding.step(tokens[:, :middle])
        first = TimedRun(self.first.feed(tokens[:, :prompt], 0, {}, context))
        later = TimedRun(self.later.feed(tokens[:, -1:], middle, decoding.cache, context), steps)
        return [[first, later]] if self.later_part == self.first_part else [[first], [later]]

    def replay(self, sessions: Sessions, tokens: Array, prompt: int, context: Feed) -> Decoding:
        """Decodes given tokens as if it chose them, so that two models do the same work."""
        decoding = self.start(sessions, context)
        decoding.step(tokens[:, :prompt])
        for at in range(prompt, tokens.shape[1]):
            decoding.step(tokens[:, at : at + 1])
        return decoding

    def next_token(self, sessions: Sessions, tokens: Array, context: Feed) -> Callable[[], object]:
        """An action that decodes the last token, after all the others."""
        decoding = self.start(sessions, context)
        decoding.step(tokens[:, : max(tokens.shape[1] - 1, 1)])
        return lambda: decoding.branched().step(tokens[:, -1:])


class LogitNoise:
    """Weighs a part's error by what it does to the logits of the likeliest tokens."""

    def __init__(
        self,
        samples: Samples,
        session: DeviceSession,
        logits_of: Callable[[int, Sequence[Any]], Array],
    ) -> None:
        """`session` runs the float part, and `logits_of` turns a run's outputs into logits."""
        self._logits_of = logits_of
        self._tops = [
            top_tokens(logits_of(i, session.run(one.feed))[0]) for i, one in enumerate(samples)
        ]

    def noise(self, index: int, outputs: Sequence[Any]) -> Array:
        tokens, expected = self._tops[index]
        errors = np.take_along_axis(self._logits_of(index, outputs)[0], tokens, -1) - expected
        with np.errstate(invalid="ignore"):
            power = np.nan_to_num(errors.astype(float).var(-1).mean(), nan=1e6, posinf=1e6)
        return np.array([power / _LOGIT_POWER])


def top_tokens(logits: Array) -> tuple[Array, Array]:
    """The likeliest tokens of each row, in no order, and their logits."""
    tokens = np.argpartition(logits, -min(TOP_TOKENS, logits.shape[-1]), -1)[
        ..., -TOP_TOKENS:
    ].copy()
    return tokens, np.take_along_axis(logits, tokens, -1)
