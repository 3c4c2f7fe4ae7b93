"""Picking a class for each pixel."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from quantry.engine.accuracy.estimates import SampleSums, bootstrapped, power_db
from quantry.engine.accuracy.guesses import are_scores
from quantry.engine.data.samples import Caption, Sample
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.measured import Measured
from quantry.engine.tasks.one_run import OneRunTask, Outputs, counted_rows
from quantry.engine.tensors.arrays import Array

_MOST_CLASSES, _CLASSES_SHOWN = 1024, 4


class _Masks(NamedTuple):
    caption: Caption
    pixels: Array
    """For each class, its pixels in the float model's mask, in the candidate's, and in both."""


class Segmentation(OneRunTask):
    """`agreement` is the mean over classes of the masks' intersection over union."""

    labels = "none"

    @property
    def covered(self) -> Collection[str] | None:
        return [self.main] if self.budget.own else None

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[_Masks]:
        like = expected[self.main]
        ours, theirs = (self._classes(side[self.main], like) for side in (expected, got))
        count = int(max(ours.max(initial=0), theirs.max(initial=0))) + 1
        for row in counted_rows(sample, len(ours)):
            masks = ours[row], theirs[row], ours[row][ours[row] == theirs[row]]
            pixels = [np.bincount(mask.ravel(), minlength=count) for mask in masks]
            yield _Masks(sample.caption(row), np.stack(pixels))

    def _classes(self, values: Array, like: Array) -> Array:
        if values.ndim not in (3, 4):
            raise self.mismatch(f"its output {self.main!r} is no mask")
        if values.dtype.kind != "f":
            return np.asarray(np.clip(values.astype(np.int64), 0, _MOST_CLASSES))
        rules = (rule.class_axis for rule in reversed(self.setup.recipe.outputs))
        last = values.ndim == 4 and values.shape[1] == values.shape[2] != values.shape[3]
        axis = next(filter(None, rules), 3 if last else 1)
        if values.ndim == 4 and values.shape[axis] > 1:
            return np.asarray(values.argmax(axis))
        return (values > (0.5 if are_scores(like) else 0)).astype(np.int64)

    def measure(self, compared: Sequence[_Masks], fresh: float) -> Measured:
        count = max(one.pixels.shape[1] for one in compared)
        table = np.stack(
            [np.pad(one.pixels, [(0, 0), (0, count - one.pixels.shape[1])]) for one in compared]
        )
        examples = [
            example(
                one.caption, self._shares(own[0]), self._shares(own[1]), 1 - float(_mean_iou(own))
            )
            for one, own in zip(compared, table, strict=True)
        ]
        caveats = {}
        if np.count_nonzero(table[:, 0].sum(0)) < 2:
            said = (
                "The float model finds only one class in these pictures, so its masks show little."
            )
            caveats["one_sided_decisions"] = said
        # The pixels that change grow with the noise's amplitude.
        sums = SampleSums(table.astype(float))
        agreement = bootstrapped(_mean_iou, sums, lambda iou: 2 * power_db(1 - iou), (0, 1))
        return Measured({} if caveats else {"agreement": agreement}, examples, caveats=caveats)

    def _shares(self, pixels: Array) -> str:
        names = self.setup.configs.model.id2label
        largest = [int(one) for one in np.argsort(-pixels)[:_CLASSES_SHOWN] if pixels[one]]
        return ", ".join(
            f"{names.get(i, f'class {i}')} {pixels[i] / pixels.sum():.1%}" for i in largest
        )


def _mean_iou(pixels: Array) -> Array:
    both = pixels[..., 2, :]
    either = pixels[..., 0, :] + pixels[..., 1, :] - both
    return np.asarray((both / np.maximum(either, 1)).sum(-1) / np.maximum((either > 0).sum(-1), 1))
