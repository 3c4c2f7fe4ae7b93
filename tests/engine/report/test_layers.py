import numpy as np
import pytest

from quantry.errors import InputError
from tests.engine.runs import images, language_model, quantize, residual_network, sentences, sqnr


def test_a_layers_own_error_is_told_from_the_error_before_it(tmp_path):
    rules = [{"name": "up", "scheme": "w2"}]
    result = quantize(tmp_path, language_model(), sentences(), scheme="int8", rules=rules)
    before, coarse, after = map(result.layer, ("v", "up", "down"))
    assert min(before.sqnr_db, before.accumulated_sqnr_db, after.sqnr_db) > 30
    assert max(coarse.sqnr_db, coarse.accumulated_sqnr_db, after.accumulated_sqnr_db) < 15
    at_the_end = result.layer("head").accumulated_sqnr_db
    assert at_the_end == pytest.approx(result.report.outputs[0].sqnr_db, abs=1.5)


def test_range_clipping_and_histogram(tmp_path):
    wider = [{"x": 2 * feed["x"]} for feed in images(4, seed=1)]
    stem = quantize(
        tmp_path,
        residual_network(),
        images(),
        evaluation=wider,
        scheme="int8",
        calibration="minmax",
    ).layer("stem")
    seen, values = (np.array([feed["x"] for feed in feeds]) for feeds in (images(), wider))
    assert stem.range == pytest.approx((seen.min(), seen.max()), abs=0.02)
    outside = (values < stem.range[0]) | (values > stem.range[1])
    assert stem.clipped == pytest.approx(outside.mean(), rel=0.1)
    assert (stem.histogram.low, stem.histogram.high) == (values.min(), values.max())
    assert np.argmax(stem.histogram.counts) in range(6, 10)


def test_a_dump_is_in_the_uploads_units_even_where_gains_were_folded(tmp_path):
    evaluation, model = sentences(1, seed=1), language_model(outlier=50)
    result = quantize(
        tmp_path, model, sentences(), evaluation=evaluation, scheme="int8", dump=["n", "hea?"]
    )
    assert "smoothing" in result.layer("q").steps
    dump = np.load(result.path.with_name("dump.npz"))
    assert sorted(dump) == [f"{s}/0/{n}" for s in ("float", "quantized") for n in ("logits", "n")]
    (golden,), (got,) = result.outputs(evaluation)
    np.testing.assert_allclose(dump["float/0/logits"], golden[0], atol=1e-3)
    np.testing.assert_allclose(dump["quantized/0/logits"], got[0], atol=1e-3)
    assert sqnr([dump["float/0/n"]], [dump["quantized/0/n"]]) > 25


def test_a_dump_of_no_tensor_is_refused(tmp_path):
    with pytest.raises(InputError, match="No tensor matches"):
        quantize(tmp_path, language_model(), sentences(), dump=["nothing"])
