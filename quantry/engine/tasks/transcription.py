"""Transcribing speech: with a decoder as Whisper does, or frame by frame as wav2vec 2.0 does."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import groupby

from quantry.catalog.tasks import TaskRow
from quantry.engine.data.samples import Sample
from quantry.engine.graph.name_patterns import literally
from quantry.engine.tasks.generation import Generation
from quantry.engine.tasks.interface import Task, TaskSetup
from quantry.engine.tasks.measured import Measured
from quantry.engine.tasks.one_run import OneRunTask, Outputs, counted_rows
from quantry.engine.tasks.words import Texts, leads_of, measure_words
from quantry.engine.tensors.arrays import Array
from quantry.schemas.outputs import OutputRule

_VOCABULARY = "vocab.json"


def transcriber(row: TaskRow, setup: TaskSetup, recognised: str) -> Task:
    """The task for this kind of model."""
    return (Generation if "encoder" in setup.models else FrameByFrame)(row, setup, recognised)


class FrameByFrame(OneRunTask):
    """Connectionist temporal classification: each frame picks a letter, and repeats merge."""

    labels = "text"

    def prepare(self) -> None:
        super().prepare()
        if not self._letters or len(self.outputs[self.main] or "btv") != 3:
            raise self.mismatch(f"it needs a decoder, or else logits and a {_VOCABULARY}")

    @cached_property
    def _letters(self) -> dict[int, str]:
        configs = self.setup.configs
        found, gap = configs.parsed(_VOCABULARY), configs.tokenizer.word_delimiter_token
        pairs = found.items() if isinstance(found, dict) else ()
        silent = {name for name, _ in pairs if len(name) > 2 and name[0] in "<["}
        letters = {i: name for name, i in pairs if isinstance(i, int) and name not in silent}
        return {index: " " if letter == gap else letter for index, letter in letters.items()}

    @property
    def covered(self) -> Collection[str] | None:
        return [self.main] if self.budget.own else None

    def output_rules(self) -> list[OutputRule]:
        return [OutputRule(name=literally(self.main), class_axis=-1)]

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[Texts]:
        ours, theirs = expected[self.main], got[self.main]
        for row in counted_rows(sample, len(ours)):
            changed = int((ours[row].argmax(1) != theirs[row].argmax(1)).sum())
            leads = leads_of(ours[row], theirs[row])
            texts = self._text(ours[row]), self._text(theirs[row])
            yield Texts(sample.caption(row), *texts, len(leads), changed, leads)

    def _text(self, logits: Array) -> str:
        return "".join(
            self._letters.get(index, "") for index, _ in groupby(logits.argmax(-1).tolist())
        )

    def measure(self, compared: Sequence[Texts], fresh: float) -> Measured:
        return measure_words(compared, True, fresh)
