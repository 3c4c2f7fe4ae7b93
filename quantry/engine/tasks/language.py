"""Continuing a text, one token at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from quantry.engine.accuracy.classes import Decisions, compare_classes
from quantry.engine.accuracy.estimates import Estimate, SampleSums, bootstrapped, power_db
from quantry.engine.accuracy.float_model import WHOLE_BYTES
from quantry.engine.accuracy.shares import DecisionSums, agreement, mean_divergence
from quantry.engine.calibration.workload import TimedRun
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.samples import REPEATED, Caption, Sample, Samples
from quantry.engine.data.signature import Input
from quantry.engine.devices.cpu import CpuSession
from quantry.engine.evaluation.application import WHOLE, Probing, Sessions
from quantry.engine.loops.stepping import Schedule, logits_in_steps, singly, sound_schedule
from quantry.engine.partitions.block_session import BlockSession
from quantry.engine.partitions.blocks import float32_bytes
from quantry.engine.tasks.decoders import Decoders, Sequencer
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.interface import Play, only
from quantry.engine.tasks.loop import LoopTask
from quantry.engine.tasks.measured import Measured, ratio
from quantry.engine.tasks.own_text import sampled_texts
from quantry.engine.tensors.arrays import Array, Feed
from quantry.errors import InputError, RuntimeRefusal
from quantry.schemas.task_report import ChangedExample, TaskScore

# These are judgements: the prompt and the answer that are timed, and the tokens that an example
# shows. Single steps are few, so their KL may be this many times the budget's.
_PROMPT_TOKENS, _ANSWER_TOKENS, _SHOWN_TOKENS = 64, 32, 24
_SINGLE_STEPS_ALLOWANCE = 4
_LONGEST_OWN_TEXT, _LONGEST_IN_BLOCKS = 128, 24


class _Window(NamedTuple):
    decisions: Decisions
    single_steps: Decisions
    surprises: tuple[float, float, int]
    """Each model's negative log-likelihood of the text, and the number of tokens."""
    example: ChangedExample


class TextGeneration(LoopTask):
    """Both models read the same text through their cache, and their predictions are compared."""

    text = "running"

    def prepare(self) -> None:
        if "encoder" in self.setup.models:
            raise self.mismatch("it has an encoder")
        self._decoders = Decoders.of(self)
        self._schedule: Schedule | None = None
        self._is_sound, self._finding_schedule = False, Lock()
        self.remarks.append(self._decoders.remark)

    @property
    def inputs(self) -> Mapping[str, Input]:
        return only(self._decoders.first.inputs, self._decoders.first.tokens)

    def read(self, path: Path) -> Samples:
        """A sample is one row of two tokens or more, without its padding."""
        runs, name = super().read(path), self._decoders.first.tokens
        rows = []
        for sample in runs:
            mask, tokens = sample.feed.get("attention_mask"), sample.feed[name]
            for row, own in enumerate(tokens):
                own = own[mask[row] > 0] if mask is not None and mask.shape == tokens.shape else own
                if len(own) > 1 and REPEATED not in sample.rows[row : row + 1]:
                    rows.append(Sample({name: own[None]}, captions=(sample.caption(row),)))
        if not rows:
            raise InputError("no_samples", "No sample has more than one token. Give whole texts.")
        return Samples(rows.__getitem__, range(len(rows)), [feed_digest(one.feed) for one in rows])

    def _tokens(self, sample: Sample) -> Array:
        return sample.feed[self._decoders.first.tokens]

    def _stepping(self, floats: Sessions, sample: Sample) -> Schedule:
        if not self._decoders.later.pasts:
            return _at_once
        with self._finding_schedule:
            if self._schedule is None:
                found = sound_schedule(*self._decoders.stages(floats), sample.feed)
                self._is_sound, self._schedule = found is not None, found or singly
            return self._schedule

    def compare(self, floats: Sessions, sessions: Sessions, sample: Sample) -> _Window | None:
        tokens, schedule = self._tokens(sample), self._stepping(floats, sample)
        # A float model that agrees with itself need not step, which reads its weights each time.
        own = _at_once if self._is_sound else schedule
        ours = logits_in_steps(self._decoders.start(floats, {}), tokens, own)[0]
        theirs = logits_in_steps(self._decoders.start(sessions, {}), tokens, schedule)[0]
        if theirs.shape != ours.shape or not (np.isfinite(theirs) | ~np.isfinite(ours)).all():
            return None
        singles = [
            start for start, end in pairwise(schedule(len(ours))) if start and end == start + 1
        ]
        before, after = (_surprises(side, tokens[0]) for side in (ours, theirs))
        return _Window(
            compare_classes(ours, theirs, 1, False, None, None),
            compare_classes(ours[singles], theirs[singles], 1, False, None, None),
            (float(before.sum()), float(after.sum()), len(before)),
            self._example(tokens[0], ours, theirs),
        )

    def _example(self, tokens: Array, ours: Array, theirs: Array) -> ChangedExample:
        """Where the float model was surest of a token that the candidate does not pick."""
        places, best, picked = np.arange(len(ours)), ours.argmax(1), theirs.argmax(1)
        leads = ours[places, best] - ours[places, picked]
        at = int(leads.argmax())
        pieces = (
            tokens[max(at + 1 - _SHOWN_TOKENS, 0) : at + 1],
            best[at : at + 1],
            picked[at : at + 1],
        )
        tokenizer = self.tokenizer
        texts = [
            tokenizer.decode(one.tolist(), True) if tokenizer else str(one.tolist())
            for one in pieces
        ]
        return example(Caption(texts[0]), texts[1], texts[2], float(min(leads[at], 1e4)))

    def measure(self, compared: Sequence[_Window], fresh: float) -> Measured:
        decisions = DecisionSums([one.decisions for one in compared], True, fresh)
        table, divergence = (
            np.array([one.surprises for one in compared]),
            mean_divergence(decisions),
        )
        estimates = {
            "kl": divergence,
            "agreement": agreement(decisions),
            "perplexity_ratio": _perplexity_ratio(table, divergence),
        }
        ours, theirs = np.exp(np.minimum(table[:, :2].sum(0) / table[:, 2].sum(), 50))
        scores = {"perplexity": TaskScore(float_value=ours, value=theirs)}
        guards, limits = [], {**self.budget.implied, **self.budget.own}
        if limits and any(one.single_steps.count for one in compared):
            singles = mean_divergence(DecisionSums([one.single_steps for one in compared], True))
            limit = max(limits["kl"], min(_SINGLE_STEPS_ALLOWANCE * limits["kl"], 1))
            guards.append(("single steps", "kl", singles, limit))
        return Measured(estimates, [one.example for one in compared], scores, guards)

    def _sequencer(self, samples: Samples) -> Sequencer:
        return lambda index: (self._tokens(samples[index]), {})

    def calibration_samples(self, floats: Sessions, samples: Samples) -> Samples:
        """After every two of the user's texts comes one that the model wrote itself."""
        first, later = self._decoders.first, self._decoders.later
        if not later.pasts or later.inputs[later.tokens].fixed_batch:
            return samples
        length = min(self._tokens(samples[0]).shape[1], _LONGEST_OWN_TEXT)
        fits = float32_bytes(self.setup.first.model) <= WHOLE_BYTES
        length, count = length if fits else min(length, _LONGEST_IN_BLOCKS), len(samples) // 2

        def write() -> list[Array]:
            # Every step reads all the weights, which a stock session has packed for that.
            sessions = [
                CpuSession(part.path) if fits and isinstance(one, BlockSession) else one
                for part, one in zip(self.setup.models.values(), floats, strict=True)
            ]
            advance = self.context.stage("write text", 0.02, 0.03)
            return sampled_texts(
                partial(self._decoders.start, sessions, {}), count, length, advance
            )

        try:
            own = self.context.checkpoints.remembered(("own text", count, length), write)
        except RuntimeRefusal:  # some exports declare a free batch size, and take only 1
            return samples
        mixed = []
        for index, sample in enumerate(samples):
            mixed += [sample, *([Sample({first.tokens: own[index // 2]})] if index % 2 else [])]
        return Samples(mixed.__getitem__, range(len(mixed)), [feed_digest(s.feed) for s in mixed])

    def part_samples(self, floats: Sessions, samples: Samples) -> list[Samples]:
        return self._decoders.part_samples(floats, samples, self._sequencer(samples))

    def probing(self, part: int, floats: Sessions, samples: Samples) -> Probing:
        return self._decoders.probing(part, floats, samples, self._sequencer(samples))

    def _timed(self, sample: Sample) -> tuple[Array, int, Feed]:
        """The tokens that are timed, how many of them are the prompt, and their context."""
        asked = self.setup.recipe.benchmark
        if asked.prompt_tokens or asked.answer_tokens:
            prompt = asked.prompt_tokens or _PROMPT_TOKENS
            length = prompt + (asked.answer_tokens or _ANSWER_TOKENS)
            return np.resize(self._tokens(sample), (1, length)), prompt, {}
        tokens = self._tokens(sample)[:, : _PROMPT_TOKENS + _ANSWER_TOKENS]
        return tokens, tokens.shape[1] * _PROMPT_TOKENS // (_PROMPT_TOKENS + _ANSWER_TOKENS), {}

    def timed_runs(self, floats: Sessions, sample: Sample) -> list[list[TimedRun]]:
        return self._decoders.timed_runs(floats, *self._timed(sample))

    def plays(self, floats: Sessions, sample: Sample) -> Mapping[str, Play]:
        decoders, (tokens, prompt, _) = self._decoders, self._timed(sample)
        return {
            WHOLE: lambda sessions: partial(decoders.replay, sessions, tokens, prompt, {}),
            "first_token": lambda sessions: partial(
                decoders.replay, sessions, tokens[:, :prompt], prompt, {}
            ),
            "next_token": lambda sessions: decoders.next_token(sessions, tokens, {}),
        }


def _at_once(length: int) -> list[int]:
    return [0, length]


def _surprises(logits: Array, tokens: Array) -> Array:
    """The negative log-likelihood of each token but the first."""
    scores = logits[:-1].astype(np.float32, copy=False)
    # A few rows at a time, since this makes several copies of them.
    totals = [logsumexp(rows, 1) for rows in np.array_split(scores, -(-len(scores) // 8))]
    surprises = np.concatenate(totals) - scores[np.arange(len(scores)), tokens[1:]]
    return np.asarray(np.minimum(surprises, 1e4), float)


def _perplexity_ratio(table: Array, divergence: Estimate) -> Estimate:
    sums = SampleSums(np.stack([table[:, 1] - table[:, 0], table[:, 2]], 1))
    found = bootstrapped(
        lambda total: np.exp(np.minimum(ratio(total), 50)), sums, np.log, (0, np.inf)
    )

    def slack(limit: float) -> tuple[float, float]:
        # The ratio's logarithm is the KL divergence on average, and the rest is the text's luck.
        typical = max(float(np.log(found.value)), divergence.value)
        luck = float(np.log(found.interval[1] / found.value)) if found.interval else typical
        allowed = float(power_db(np.log(limit)))
        return allowed - float(power_db(typical)), allowed - float(power_db(typical + luck))

    return replace(found, slack=slack)
