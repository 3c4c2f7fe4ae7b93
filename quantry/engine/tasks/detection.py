"""Finding objects in a picture."""

from collections import Counter
from collections.abc import Iterator

from quantry.engine.accuracy.boxes import Detections, Detector
from quantry.engine.data.samples import Sample
from quantry.engine.graph.name_patterns import literally, matching
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.one_run import OneRunTask, Outputs
from quantry.schemas.outputs import Boxes, OutputRule
from quantry.schemas.task_report import Box, ChangedExample

_MOST_BOXES = 30


class Detection(OneRunTask):
    """Two models agree on an object if they give it the same class and overlapping boxes."""

    labels = "none"

    @property
    def main(self) -> str:
        return matching(self._rule.name, self.outputs, "output")[0]

    def output_rules(self) -> list[OutputRule]:
        return [self._rule]

    @property
    def _rule(self) -> OutputRule:
        if stated := [rule for rule in self.setup.recipe.outputs if rule.boxes]:
            return stated[-1]
        if not {"pred_boxes", "logits"} <= self.outputs.keys():
            return OutputRule(name=literally(next(iter(self.outputs))), boxes=Boxes())
        # DETR has one score more than it has classes, which means "no object".
        scores = (self.outputs["logits"] or (None,))[-1]
        each_alone = scores == len(self.setup.configs.model.id2label) and not self._is_detr
        boxes = Boxes(
            layout="separate", scores="logits", activation="sigmoid" if each_alone else "softmax"
        )
        return OutputRule(name="pred_boxes", boxes=boxes)

    @property
    def _is_detr(self) -> bool:
        names = self.setup.configs.model.architectures
        return any(name.startswith(("Detr", "Yolos", "TableTransformer")) for name in names)

    def compare(self, sample: Sample, expected: Outputs, got: Outputs) -> Iterator[ChangedExample]:
        boxes = self._rule.boxes
        assert boxes is not None
        named = {key: getattr(boxes, key) for key in ("scores", "classes")}
        named = {key: matching(one, expected, "output")[0] for key, one in named.items() if one}
        detector = Detector.fit(self.main, boxes.model_copy(update=named), expected)
        if all(got[name].shape == expected[name].shape for name in detector.companions):
            ours, theirs = (detector.detect(side) for side in (expected, got))
            caption, changed = sample.caption(), detector.compare(expected, got).changed

            def drawn() -> dict[str, object]:
                if caption.picture is None:
                    return {}
                height, width = caption.picture().shape[:2]
                found = (self._boxes(side[0], width, height) for side in (ours, theirs))
                return dict(zip(("float_boxes", "boxes"), found, strict=True))

            yield example(caption, self._objects(ours), self._objects(theirs), changed, drawn)

    def _boxes(self, found: Detections, width: int, height: int) -> list[Box]:
        """Models give corners in pixels, or else as shares of the picture's sides."""
        names, in_pixels = self.setup.configs.model.id2label, found.corners.max(initial=0) > 2
        shares = (found.corners / ([width, height] * 2 if in_pixels else 1)).clip(0, 1).round(4)
        return [
            Box(label=names.get(int(one), f"class {int(one)}"), score=score, corners=corners)
            for one, score, corners in zip(
                found.classes, found.scores.tolist(), shares.tolist(), strict=True
            )
        ][:_MOST_BOXES]

    def _objects(self, images: list[Detections]) -> str:
        names = self.setup.configs.model.id2label
        counts = Counter(int(one) for image in images for one in image.classes).most_common()
        return (
            ", ".join(f"{n} {names.get(one, f'of class {one}')}" for one, n in counts) or "nothing"
        )
