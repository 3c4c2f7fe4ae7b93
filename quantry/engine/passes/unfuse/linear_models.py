"""The linear models of ai.onnx.ml, as scikit-learn exports them: their weights are attributes."""

import numpy as np
import onnx_ir as ir

from quantry.engine.graph.inspect import attribute
from quantry.engine.passes.unfuse.expansion import Expansion, Results, float32, int64

_TRANSFORMS = {"NONE": "Identity", "LOGISTIC": "Sigmoid", "SOFTMAX": "Softmax"}


def linear_regressor(new: Expansion) -> Results:
    """Expand a LinearRegressor that has no `post_transform`."""
    if attribute(new.node, "post_transform", "NONE") != "NONE":
        return None
    return [_scores(new, attribute(new.node, "targets", 1))]


def linear_classifier(new: Expansion) -> Results:
    """Expand a LinearClassifier that has a row of coefficients for each of its classes."""
    texts = attribute(new.node, "classlabels_strings")
    labels = texts or attribute(new.node, "classlabels_ints", ())
    transform = _TRANSFORMS.get(attribute(new.node, "post_transform", "NONE"))
    rows = len(attribute(new.node, "intercepts", ()))
    if transform is None or not 1 < rows == len(labels) or not (scores := _scores(new, rows)):
        return None
    table = np.array(texts, object) if texts else int64(labels)
    best = new.add("ArgMax", scores, axis=1, keepdims=0)
    return [new.add("Gather", table, best), new.add(transform, scores)]


def _scores(new: Expansion, rows: int) -> ir.Value | None:
    [x] = new.inputs(1)
    if new.rank(x) != 2:
        return None
    weight = float32(attribute(new.node, "coefficients")).reshape(rows, -1)
    intercepts = attribute(new.node, "intercepts", ())
    bias = float32(intercepts) if len(intercepts) == rows else None
    return new.main("Gemm", new.add("Cast", x, to=ir.DataType.FLOAT), weight, bias, transB=1)
