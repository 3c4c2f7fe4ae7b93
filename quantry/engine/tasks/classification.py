"""Picking a class for a sample, or for each of its tokens."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, softmax

from quantry.engine.accuracy.classes import are_probabilities
from quantry.engine.data.samples import Sample
from quantry.engine.graph.name_patterns import literally
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.one_run import OneRunTask, Outputs, counted_rows
from quantry.engine.tensors.arrays import Array
from quantry.schemas.outputs import OutputRule
from quantry.schemas.task_report import ChangedExample

_MOST_TOKENS_SHOWN = 5


class Classification(OneRunTask):
    """The figures are those of the output that holds the scores."""

    def output_rules(self) -> list[OutputRule]:
        scores = {name: dims for name, dims in self.outputs.items() if "logits" in name}
        if self.setup.configs.model.problem_type == "multi_label_classification":
            return [OutputRule(name=literally(name), threshold=0.0) for name in scores]
        several = (name for name, dims in scores.items() if dims and dims[1:] and dims[-1] != 1)
        classes = [OutputRule(name=literally(name), class_axis=-1) for name in several]
        return super().output_rules() + classes

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[ChangedExample]:
        ours, theirs = expected[self.main], got[self.main]
        if ours.dtype.kind != "f" or ours.ndim not in (2, 3) or not ours.size:
            return
        ours, theirs = (self._probabilities(side, ours) for side in (ours, theirs))
        for row in counted_rows(sample, len(ours)):
            before, after = np.atleast_2d(ours[row]), np.atleast_2d(theirs[row])
            # A changed class comes before any change of the probabilities alone.
            moved = np.abs(after - before).sum(-1) / 2 + (before.argmax(-1) != after.argmax(-1))
            worst = np.argsort(-moved)[: np.clip((moved > 1).sum(), 1, _MOST_TOKENS_SHOWN)]
            places = [self._token(sample, row, at) if ours.ndim == 3 else "" for at in worst]
            answers = [
                "; ".join(
                    place + self._answer(sample, row, side[at])
                    for place, at in zip(places, worst, strict=True)
                )
                for side in (before, after)
            ]
            yield example(sample.caption(row), answers[0], answers[1], float(moved[worst].sum()))

    @staticmethod
    def _probabilities(scores: Array, like: Array) -> Array:
        scores = scores.astype(np.float64)
        if scores.shape[-1] == 1:
            yes = scores if 0 <= like.min() <= like.max() <= 1 else expit(scores)
            return np.concatenate([1 - yes, yes], -1)
        return scores if are_probabilities(like, -1) else np.asarray(softmax(scores, -1))

    def _answer(self, sample: Sample, row: int, shares: Array) -> str:
        best, names = int(shares.argmax()), self.setup.configs.model.id2label
        if self.main.startswith("start"):
            return f"from {self._token(sample, row, best).rstrip(': ')} ({shares[best]:.1%})"
        name = names.get(best) if len(names) == len(shares) else None
        return f"{name or f'class {best}'} ({shares[best]:.1%})"

    def _token(self, sample: Sample, row: int, position: int) -> str:
        tokens = sample.feed.get("input_ids")
        if tokens is None or self.tokenizer is None or position >= tokens.shape[-1]:
            return f"position {position}: "
        return f"{self.tokenizer.decode([int(tokens[row, position])], special=True).strip()}: "
