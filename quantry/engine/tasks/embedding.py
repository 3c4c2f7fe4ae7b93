"""Turning a sample into a vector, by which similar samples are found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantry.engine.accuracy.intervals import wilson
from quantry.engine.data.samples import Caption, Sample
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.measured import Measured, mean_near_one
from quantry.engine.tasks.one_run import OneRunTask, Outputs, counted_rows
from quantry.engine.tensors.arrays import Array
from quantry.engine.tensors.masks import padding_mask

_NEIGHBOURS = 10
# A judgement: among fewer than three times as many others, chance alone finds many neighbours.
_OTHERS_A_NEIGHBOUR = 3
_POOLED = ("sentence_embedding", "text_embeds", "image_embeds")
_ROWS_AT_ONCE = 512


class _Vectors(NamedTuple):
    caption: Caption
    expected: Array
    got: Array


class Embedding(OneRunTask):
    """Vectors are pooled as the folder says, and compared by their cosine."""

    labels = "none"

    def prepare(self) -> None:
        super().prepare()
        pooling, takes_text = self.setup.configs.pooling, "input_ids" in self.inputs
        self._pooling = pooling.mode if pooling else "mean" if takes_text else "cls"
        how = f" by `{self._pooling}` pooling" if len(self.outputs[self.main] or ()) == 3 else ""
        self.remarks.append(f"Vectors come from the output {self.main!r}{how}.")

    @property
    def main(self) -> str:
        pooled = _POOLED if "input_ids" in self.inputs else (*_POOLED, "pooler_output")
        return next((name for name in pooled if name in self.outputs), next(iter(self.outputs)))

    @property
    def covered(self) -> Collection[str] | None:
        sources = ("last_hidden_state", "token_embeddings")
        return [self.main, *sources] if self.budget.own else None

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[_Vectors]:
        ours, theirs = (self._vectors(sample, side[self.main]) for side in (expected, got))
        for row in counted_rows(sample, len(ours)):
            yield _Vectors(sample.caption(row), ours[row], theirs[row])

    def _vectors(self, sample: Sample, values: Array) -> Array:
        values = np.atleast_2d(values).astype(np.float64)
        if values.ndim == 3:
            mask = sample.feed.get(padding_mask(sample.feed) or "")
            real = mask > 0 if mask is not None and mask.shape == values.shape[:2] else None
            rows = values if real is None else map(np.compress, real, values, [0] * len(values))
            values = np.stack([_pooled(tokens, self._pooling) for tokens in rows])
        elif values.ndim > 3:  # a map of features
            values = values.reshape(*values.shape[:2], -1).mean(-1)
        return np.asarray(values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30))

    def measure(self, compared: Sequence[_Vectors], fresh: float) -> Measured:
        if len({one.expected.shape for one in compared}) > 1:
            raise self.mismatch(f"the vectors in {self.main!r} differ in length")
        ours, theirs = np.stack([(one.expected, one.got) for one in compared], 1)
        cosines = np.minimum(
            1 - np.square(ours - theirs).sum(1) / 2, (ours * theirs).sum(1) + ~ours.any(1)
        )
        estimates = {"cosine": mean_near_one(cosines, 1, -1)}
        count = min(_NEIGHBOURS, (len(ours) - 1) // _OTHERS_A_NEIGHBOUR)
        if not count:
            return Measured(estimates)
        before, after = _neighbours(ours, count), _neighbours(theirs, count)
        kept = (before[:, :, None] == after[:, None]).any(2)
        # The neighbours that change grow with the noise's amplitude.
        recall = mean_near_one(kept.mean(1), 2, 0)
        if recall.value == 1:  # a bootstrap would be sure that none ever changes
            recall = replace(recall, interval=wilson(1, kept.size))
        examples = []
        for row in np.flatnonzero(~kept.all(1)).tolist():
            lost, found = before[row][~kept[row]][0], np.setdiff1d(after[row], before[row])[0]
            near = [f"A neighbour is: {compared[other].caption.shown}" for other in (lost, found)]
            examples.append(example(compared[row].caption, near[0], near[1], 1 - kept[row].mean()))
        said = f"{len(ours)} samples allow `recall` of only {count} neighbours each, and not ten."
        caveats = {"few_neighbours": said} if count < _NEIGHBOURS else {}
        return Measured({"recall": recall, **estimates}, examples, caveats=caveats)


def _pooled(tokens: Array, mode: str) -> Array:
    if not len(tokens):
        return np.zeros(tokens.shape[1])
    if mode in ("cls", "lasttoken"):
        return np.asarray(tokens[0 if mode == "cls" else -1])
    return np.asarray(tokens.max(0) if mode == "max" else tokens.mean(0))


def _neighbours(vectors: Array, count: int) -> Array:
    """For each vector, the nearest others, the nearest first."""
    found = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        likeness = vectors[start : start + _ROWS_AT_ONCE] @ vectors.T
        np.fill_diagonal(likeness[:, start:], -np.inf)
        found.append(np.argsort(-likeness, axis=1, kind="stable")[:, :count])
    return np.concatenate(found)
