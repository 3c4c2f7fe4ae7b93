import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import quantry
from quantry.api.sources import as_file
from tests.small_models import build

X = np.random.default_rng(0).normal(size=(6, 64)).astype(np.float32)


@pytest.mark.parametrize(
    "data",
    [X, np.asfortranarray(X), {"x": X}, [{"x": row[None]} for row in X], list(X), iter(X.tolist())],
    ids=["array", "fortran", "dict", "dicts", "arrays", "iterator"],
)
def test_samples_in_memory_are_read_as_from_a_file(data):
    other = build()
    other.graph.node[1].op_type = "Softplus"
    (golden,), (got,) = (_evaluate(model) for model in (build(), other))
    report = quantry.compare(build(), other, data=data, recipe={"budget": {"sqnr_db": 0}})
    assert report.samples.verdict == 6
    assert report.outputs[0].max_error == pytest.approx(abs(golden - got).max(), rel=1e-3)


def _evaluate(model):
    return ReferenceEvaluator(model).run(None, {"x": X})


def test_any_key_and_strings_are_saved_without_pickle(tmp_path):
    data = {"file": np.array(["a", "bc"], object), "allow_pickle": 1.5, "/a/b:0": [[1], [2]]}
    with np.load(as_file("dataset", data, tmp_path / "d")) as saved:
        assert {key: saved[key].tolist() for key in saved} == {**data, "file": ["a", "bc"]}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"data": {"x": [[1], [2, 3]]}}, "different lengths"),
        ({"data": {"x": [None]}}, "Python objects"),
        ({"data": []}, "no samples"),
        ({"data": 3}, "not int"),
        ({"data": None}, "not NoneType"),
        ({"model": b"\x08"}, "not bytes"),
        ({"webhook": "http://127.0.0.1/hook"}, "Only a service"),
    ],
)
def test_what_cannot_be_used_is_an_input_error(given, words):
    with pytest.raises(quantry.InputError, match=words):
        quantry.compare(**{"model": build(), "candidate": build(), "data": X} | given)
