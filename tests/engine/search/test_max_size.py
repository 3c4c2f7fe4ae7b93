import pytest
from pydantic import ValidationError

from quantry.schemas.recipe import Recipe
from tests.engine.runs import draws, perceptron, quantize

MODEL, WEIGHTS = perceptron(256, 256, 256, 256, 64), 256 * (3 * 256 + 64)
DATA = draws(8, 256, count=96)


@pytest.mark.parametrize(
    ("written", "size"),
    [("100MB", 10**8), ("1.5 gb", 15 * 10**8), ("64MiB", 1 << 26), ("2M", 2 * 10**6), (7, 7)],
)
def test_a_size_as_people_write_it(written, size):
    assert Recipe(max_size=written).max_size == size


@pytest.mark.parametrize("written", ["1,5GB", "100 apples", "-1MB", "0MB", "", 0])
def test_a_size_that_is_unclear_is_refused(written):
    with pytest.raises(ValidationError):
        Recipe(max_size=written)


def test_each_ceiling_is_met_and_a_higher_one_buys_accuracy(tmp_path):
    found = []
    for bits in (5.5, 6.5, 7.8):
        ceiling = int(bits * WEIGHTS / 8)
        result = quantize(tmp_path, MODEL, DATA, max_size=ceiling)
        assert result.report.verdict == "passed"
        assert result.report.kernels.verdict == "passed"
        assert 0.9 * ceiling < result.path.stat().st_size <= ceiling
        assert result.report.size.bits_per_weight == 8 * result.path.stat().st_size / WEIGHTS
        found.append(result.sqnr(draws(8, 256, seed=1)))
    assert found[0] + 2 < found[1] < found[2] - 2


@pytest.mark.parametrize("scheme", ["auto", "w8"])
def test_a_model_over_its_ceiling_fails_however_accurate(tmp_path, scheme):
    recipe = {"scheme": scheme, "max_size": "10kB", "budget": {"sqnr_db": 1}}
    report = quantize(tmp_path, MODEL, DATA, **recipe).report
    assert report.verdict == "failed"
    assert "over `max_size` of 10,000" in report.summary
