"""Writing a text from another, from speech or from a picture, with an encoder and a decoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quantry.engine.calibration.workload import TimedRun
from quantry.engine.data.digests import feed_digest
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.data.stored import Spool, StoredArray
from quantry.engine.evaluation.application import WHOLE, Probing, Sessions
from quantry.engine.tasks.decoders import Decoders, LogitNoise, Sequencer, top_tokens
from quantry.engine.tasks.interface import Play
from quantry.engine.tasks.loop import LoopTask
from quantry.engine.tasks.measured import Measured
from quantry.engine.tasks.prompts import Prompts
from quantry.engine.tasks.words import Texts, leads_of, measure_words
from quantry.engine.tensors.arrays import Array, Feed

_HIDDEN, _MASK = "encoder_hidden_states", "encoder_attention_mask"


@dataclass(frozen=True)
class _Answer:
    """What the float model made of one sample."""

    hidden: StoredArray
    tokens: Array
    """The prompt and the answer, without the token that ends it, as [1, length]."""
    prompt: int
    chosen: list[int]
    tops: list[tuple[Array, Array]]
    """For each token that was chosen, the likeliest ones and their logits."""


class Generation(LoopTask):
    """Both models decode greedily, each from its own tokens, and their texts are compared."""

    labels = "text"

    def prepare(self) -> None:
        if "encoder" not in self.setup.models:
            raise self.mismatch("it needs a folder with an encoder and a decoder")
        self._decoders, self._prompts = Decoders.of(self), Prompts.of(self)
        self._answers: dict[str, _Answer] = {}
        self.remarks += [self._decoders.remark, *self._prompts.remarks]

    def _text(self, tokens: Sequence[int]) -> str:
        said = [token for token in tokens if token not in self._prompts.ends]
        return self.tokenizer.decode(said) if self.tokenizer else " ".join(map(str, said))

    def _context(self, sample: Sample, hidden: Array) -> Feed:
        mask = sample.feed.get("attention_mask")
        fits = mask is not None and mask.shape == hidden.shape[:2]
        return {
            _HIDDEN: hidden,
            _MASK: sample.feed["attention_mask"] if fits else np.ones(hidden.shape[:2], int),
        }

    def _encoded(self, sessions: Sessions, sample: Sample) -> Feed:
        if len(next(iter(sample.feed.values()))) != 1:
            raise self.mismatch("it takes one row a sample, and the data has batches")
        return self._context(sample, sessions[0].run(sample.feed)[0])

    def _prompt(self, sessions: Sessions, context: Feed) -> list[int]:
        return self._prompts.start(
            lambda tokens: self._decoders.start(sessions, context).step(tokens)
        )

    def _greedy(
        self, sessions: Sessions, sample: Sample, context: Feed, prompt: list[int]
    ) -> Iterator[Array]:
        """Yields the logits by which each token is chosen, until the text ends."""
        decoding, tokens = self._decoders.start(sessions, context), np.array([prompt])
        for step in range(self._prompts.most_tokens(sample, len(prompt))):
            scores = self._prompts.allowed(decoding.step(tokens)[0, -1], step)
            yield scores
            tokens = scores.argmax().reshape(1, 1)
            if int(tokens[0, 0]) in self._prompts.ends:
                return

    def _answer(self, floats: Sessions, sample: Sample) -> _Answer:
        """The float model's answer, which is worked out once."""
        key = feed_digest(sample.feed)
        if key not in self._answers:
            context = self._encoded(floats, sample)
            prompt = self._prompt(floats, context)
            steps = [
                (int(one.argmax()), top_tokens(one))
                for one in self._greedy(floats, sample, context, prompt)
            ]
            chosen = [token for token, _ in steps]
            hidden = Spool(self.context.scratch).add(context[_HIDDEN])
            tokens = np.array([prompt + chosen[:-1]])
            self._answers[key] = _Answer(
                hidden, tokens, len(prompt), chosen, [top for _, top in steps]
            )
        return self._answers[key]

    def compare(self, floats: Sessions, sessions: Sessions, sample: Sample) -> Texts | None:
        answer, context = self._answer(floats, sample), self._encoded(sessions, sample)
        if context[_HIDDEN].shape != answer.hidden.shape:
            return None
        chosen, faced = list[int](), list[Array]()
        for step, scores in enumerate(
            self._greedy(sessions, sample, context, self._prompt(sessions, context))
        ):
            if np.isnan(scores).any() or len(scores) <= answer.tops[0][0].max():
                return None
            if chosen == answer.chosen[:step] and step < len(answer.tops):
                faced.append(scores[answer.tops[step][0]])
            chosen.append(int(scores.argmax()))
        expected = np.stack([logits for _, logits in answer.tops[: len(faced)]])
        texts = self._text(answer.chosen), self._text(chosen)
        leads = leads_of(expected, np.stack(faced))
        return Texts(sample.caption(), *texts, len(answer.chosen), chosen != answer.chosen, leads)

    def measure(self, compared: Sequence[Texts], fresh: float) -> Measured:
        return measure_words(compared, self.row.name == "speech-to-text", fresh)

    def _sequencer(self, floats: Sessions, samples: Samples) -> Sequencer:
        def sequence(index: int) -> tuple[Array, Feed]:
            answer = self._answer(floats, sample := samples[index])
            return answer.tokens, self._context(sample, answer.hidden.load())

        return sequence

    def part_samples(self, floats: Sessions, samples: Samples) -> list[Samples]:
        self._prompts.check(samples)
        return [
            samples,
            *self._decoders.part_samples(floats, samples, self._sequencer(floats, samples)),
        ]

    def probing(self, part: int, floats: Sessions, samples: Samples) -> Probing:
        if part:
            return self._decoders.probing(part, floats, samples, self._sequencer(floats, samples))

        def meter(few: Samples) -> LogitNoise:
            def logits(index: int, outputs: Sequence[Any]) -> Array:
                sample = few[index]
                decoding = self._decoders.start(floats, self._context(sample, outputs[0]))
                return decoding.step(self._answer(floats, sample).tokens)

            return LogitNoise(few, floats[0], logits)

        return Probing(samples, meter)

    def timed_runs(self, floats: Sessions, sample: Sample) -> list[list[TimedRun]]:
        answer = self._answer(floats, sample)
        context = self._context(sample, answer.hidden.load())
        return [
            [TimedRun(sample.feed)],
            *self._decoders.timed_runs(floats, answer.tokens, answer.prompt, context),
        ]

    def plays(self, floats: Sessions, sample: Sample) -> Mapping[str, Play]:
        answer, decoders = self._answer(floats, sample), self._decoders

        def replay(tokens: Array, sessions: Sessions) -> None:
            decoders.replay(sessions, tokens, answer.prompt, self._encoded(sessions, sample))

        return {
            WHOLE: lambda sessions: partial(replay, answer.tokens, sessions),
            "first_token": lambda sessions: partial(
                replay, answer.tokens[:, : answer.prompt], sessions
            ),
            "next_token": lambda sessions: decoders.next_token(
                sessions, answer.tokens, self._encoded(sessions, sample)
            ),
        }
