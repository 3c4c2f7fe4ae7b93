import numpy as np
import pytest
from pydantic import ValidationError

from quantry.schemas.outputs import Boxes
from tests.engine.accuracy.signals import codes

# Centre, size, score and class. The candidate keeps two, moves one and renames one.
GOLDEN = np.float32([[100 * i + 50, 50, 40, 40, 0.9 - 0.1 * i, i % 3] for i in range(4)])
GOT = GOLDEN[::-1] + np.float32([[0] * 5 + [1], [25] + [0] * 5, [3, 3, 0, 0, 0, 0], [0] * 6])


def class_scores(rows):
    return np.eye(3, dtype=np.float32)[rows[:, 5].astype(int)] * rows[:, 4:5]


def dense(rows):
    """Each object is proposed twice, among empty anchors."""
    table = np.hstack([rows[:, :4], class_scores(rows)])
    return np.vstack([table, table * np.float32([1, 1, 1.1, 1, 0.9, 0.9, 0.9]), 0 * table])[None]


def corners(rows):
    return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])


def detr(rows):
    chances = np.hstack([class_scores(rows), 1 - rows[:, 4:5]])
    return {"y": rows[None, :, :4] / 640, "logits": np.log(chances + 1e-9)[None]}


LAYOUTS = [
    ({}, lambda rows: {"y": dense(rows)}),
    ({}, lambda rows: {"y": dense(rows).swapaxes(1, 2).copy()}),
    ({"class_count": 3}, lambda rows: {"y": np.insert(dense(rows), 7, 5, axis=2)}),
    ({"layout": "dense-objectness"}, lambda rows: {"y": np.insert(dense(rows), 4, 0.9, axis=2)}),
    ({"layout": "list"}, lambda rows: {"y": np.hstack([corners(rows), rows[:, 4:]])}),
    ({"layout": "separate", "scores": "logits", "activation": "softmax"}, detr),
    (
        {"layout": "separate", "scores": "s", "classes": "c"},
        lambda rows: {"y": corners(rows), "s": rows[:, 4].copy(), "c": rows[:, 5].astype(np.int64)},
    ),
]


def assess(bench, boxes, write, golden, got, budget):
    images = [[write(rows) for rows in side] for side in (golden, got)]
    sides = [{name: [image[name] for image in side] for name in side[0]} for side in images]
    return bench.assess(*sides, budget, [{"name": "y", "boxes": boxes}])


@pytest.mark.parametrize(("boxes", "write"), LAYOUTS)
def test_every_layout_gives_the_same_agreement(bench, boxes, write):
    found = assess(bench, boxes, write, [GOLDEN], [GOT], {"agreement": 0.9})
    assert (found.outputs[0].agreement, found.outputs[0].missed) == (0.5, ["agreement"])


@pytest.mark.parametrize(("boxes", "write"), [LAYOUTS[4], LAYOUTS[6]])
def test_a_list_may_change_its_order_and_length(bench, boxes, write):
    golden, got = [GOLDEN[:0], GOLDEN, GOLDEN], [GOLDEN[:0], GOLDEN[::-1], GOLDEN[1:]]
    found = assess(bench, boxes, write, golden, got, {"sqnr_db": 25, "agreement": 0.9})
    assert found.passed
    assert found.outputs[0].agreement == pytest.approx(14 / 15)


def test_no_detections_prove_nothing(bench):
    found = assess(bench, {"threshold": 0.95}, LAYOUTS[0][1], [GOLDEN], [GOT], {"agreement": 0.9})
    assert not found.judged
    assert "nothing_to_measure" in codes(found)


@pytest.mark.parametrize("fields", [{"layout": "separate"}, {"scores": "s"}])
def test_scores_go_with_the_separate_layout(fields):
    with pytest.raises(ValidationError, match="separate"):
        Boxes(**fields)
