"""Comparing two detectors by the boxes that they find."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from quantry.engine.accuracy.classes import CLOSE_CALLS, Decisions
from quantry.engine.tensors.arrays import Array
from quantry.errors import InputError
from quantry.schemas.outputs import Boxes

# The first two are the defaults of YOLOv5's own suppression. The third only bounds the time.
_SUPPRESSION_IOU = 0.45
_MOST_DETECTIONS = 300
_MOST_PROPOSALS = 3000
_LEAST_FIELDS = {"dense": 5, "dense-objectness": 5, "list": 5, "separate": 4}


@dataclass(frozen=True)
class Detections:
    """The objects that were found in one image, the surest first."""

    corners: Array
    classes: Array
    scores: Array


@dataclass(frozen=True)
class Detector:
    """Reads the output `name`, and those that `spec` names, as detections."""

    name: str
    spec: Boxes
    axis: int
    selected: bool
    """The model has chosen its detections, so their number and order can change."""

    @classmethod
    def fit(cls, name: str, spec: Boxes, outputs: Mapping[str, Array]) -> "Detector":
        """Makes a detector for these outputs. Raises `InputError` if they do not fit `spec`."""
        shape = outputs[name].shape
        if len(shape) not in (2, 3):
            raise _misfit(name, f"its shape is {list(shape)}, not [batch, boxes, fields]")
        axis = spec.axis or _field_axis(spec, shape)
        least = _LEAST_FIELDS[spec.layout]
        if shape[axis] < least or (spec.layout == "separate" and shape[axis] != least):
            raise _misfit(name, f"shape {list(shape)} does not fit layout `{spec.layout}`")
        selected = spec.layout == "list"
        if spec.scores:
            selected = outputs[spec.scores].ndim < len(shape)
        detector = cls(name, spec, axis, selected)
        try:
            scores = detector._fields(outputs)[1]
        except ValueError as error:
            raise _misfit(name, "its scores or classes are not one a box") from error
        if scores.size and (scores.min() < -0.01 or scores.max() > 1.01):
            raise _misfit(name, "its scores are not between 0 and 1 (set `activation` for logits)")
        return detector

    @property
    def companions(self) -> list[str]:
        """The other outputs that it reads."""
        return [name for name in (self.spec.scores, self.spec.classes) if name]

    def compare(self, golden: Mapping[str, Array], got: Mapping[str, Array]) -> Decisions:
        """Each box of either model is a decision, changed if the other has none to match it."""
        decisions = Decisions()
        for before, after in zip(self.detect(golden), self.detect(got), strict=True):
            boxes = len(before.classes) + len(after.classes)
            decisions.count += boxes
            pairs = list(_matches(before, after, self.spec.iou))
            decisions.changed += (changed := boxes - 2 * len(pairs))
            calls = [1.0] * changed + [self._close_call(*pair) for pair in pairs]
            decisions.close_calls = sorted(decisions.close_calls + calls)[-CLOSE_CALLS:]
        return decisions

    def _close_call(self, score: float, other: float, overlap: float) -> float:
        """The share of a matched pair's lead that the noise took, in its score or its overlap."""
        lead = max(score, other) - self.spec.threshold
        return max(abs(score - other) / (lead or 1), (1 - overlap) / (1 - self.spec.iou or 1))

    def _fields(self, outputs: Mapping[str, Array]) -> tuple[Array, Array, Array]:
        """Coordinates, scores and classes, each [images, boxes, ...]."""
        spec = self.spec
        table = np.moveaxis(outputs[self.name].astype(np.float32), self.axis, -1)
        table = table if table.ndim == 3 else table[None]
        each = table.shape[:2]
        if spec.layout == "list":
            classes = table[..., 5] if table.shape[2] > 5 else np.zeros(each)
            return table[..., :4], self._activate(table[..., 4:5])[..., 0], classes
        if spec.scores:
            given = outputs[spec.scores].astype(np.float32)
            if self.selected:
                classes = outputs[spec.classes].reshape(each) if spec.classes else np.zeros(each)
                return table, self._activate(given.reshape(*each, 1))[..., 0], classes
            given = given if given.ndim == 3 else given[None]
            given = given if given.shape[:2] == each else given.swapaxes(1, 2)
            scores = self._activate(given.reshape(*each, given.shape[2]))
        elif spec.layout == "dense":
            scores = self._activate(table[..., 4:][..., : spec.class_count])
        else:
            scores = self._activate(table[..., 4:5])
            if table.shape[2] > 5:
                scores = scores * self._activate(table[..., 5:][..., : spec.class_count])
        return table[..., :4], scores.max(-1), scores.argmax(-1)

    def _activate(self, scores: Array) -> Array:
        if self.spec.activation == "sigmoid":
            return np.asarray(expit(scores))
        if self.spec.activation == "softmax" and scores.shape[-1] > 1:
            return np.asarray(softmax(scores, axis=-1)[..., :-1])
        return scores

    def detect(self, outputs: Mapping[str, Array]) -> list[Detections]:
        """The objects in each image."""
        box_format = self.spec.format or ("xyxy" if self.selected else "cxcywh")
        images = []
        for boxes, scores, classes in zip(*self._fields(outputs), strict=True):
            sure = np.flatnonzero((scores >= self.spec.threshold) & np.isfinite(boxes).all(1))
            sure = sure[np.argsort(-scores[sure], kind="stable")][:_MOST_PROPOSALS]
            found = Detections(_corners(boxes[sure], box_format), classes[sure], scores[sure])
            images.append(found if self.selected else _suppress(found))
        return images


def _misfit(name: str, why: str) -> InputError:
    return InputError(
        "bad_output_rule",
        f"Output {name!r} cannot be read as boxes: {why}. Check `layout` and `axis` in `boxes`.",
    )


def _field_axis(spec: Boxes, shape: tuple[int, ...]) -> int:
    if spec.layout == "separate":
        return -1 if shape[-1] == 4 else -2
    if spec.layout == "list":
        return -1
    return -2 if 5 <= shape[-2] < shape[-1] else -1  # a dense head has more boxes than classes


def _corners(boxes: Array, box_format: str) -> Array:
    first, second = boxes[:, :2].astype(np.float64), boxes[:, 2:].astype(np.float64)
    if box_format == "cxcywh":
        first, second = first - second / 2, first + second / 2
    elif box_format == "xywh":
        second = first + second
    return np.hstack([np.minimum(first, second), np.maximum(first, second)])


def _overlaps(box: Array, others: Array) -> Array:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    # A box with no area still matches itself.
    return np.where((others == box).all(1), 1.0, shared / np.maximum(union, 1e-30))


def _suppress(found: Detections) -> Detections:
    """Non-maximum suppression within each class, as the model's user will apply it."""
    kept: list[int] = []
    left = np.arange(len(found.classes))
    while left.size and len(kept) < _MOST_DETECTIONS:
        best, left = left[0], left[1:]
        kept.append(best)
        apart = _overlaps(found.corners[best], found.corners[left]) <= _SUPPRESSION_IOU
        left = left[apart | (found.classes[left] != found.classes[best])]
    return Detections(found.corners[kept], found.classes[kept], found.scores[kept])


def _matches(
    before: Detections, after: Detections, least_iou: float
) -> Iterator[tuple[float, float, float]]:
    """Both scores and the overlap of each pair of boxes that are one object."""
    free = np.ones(len(after.classes), bool)
    for box, label, score in zip(before.corners, before.classes, before.scores, strict=True):
        overlaps = _overlaps(box, after.corners) * (free & (after.classes == label))
        if overlaps.size and overlaps.max() >= least_iou:
            free[best := overlaps.argmax()] = False
            yield float(score), float(after.scores[best]), float(overlaps[best])
