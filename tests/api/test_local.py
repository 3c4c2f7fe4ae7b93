import pytest

import quantry


def test_quantize_takes_strings_and_a_plain_recipe(small, tmp_path):
    shares = []
    report = quantry.quantize(
        str(small.model),
        str(tmp_path / "q.onnx"),
        recipe={"scheme": "w8"},
        progress=lambda stage, share: shares.append(share),
    )
    assert report.verdict == "unverified"
    assert report.size.bytes == (tmp_path / "q.onnx").stat().st_size
    assert shares and shares == sorted(shares)


def test_a_report_tells_which_samples_judged_it(small):
    first, again, other = (
        quantry.compare(small.model, candidate, data=data).verdict_fingerprint
        for candidate, data in (
            (small.model, small.data),
            (small.external, small.data),
            (small.model, small.other_data),
        )
    )
    assert first == again != other


def test_a_bad_recipe_is_an_input_error(small, tmp_path):
    with pytest.raises(quantry.InputError, match="`schem`: no such field"):
        quantry.quantize(small.model, tmp_path / "q.onnx", recipe={"schem": "w8"})


def test_every_public_name_resolves():
    assert all(callable(getattr(quantry, name)) for name in quantry.__all__)
    assert not hasattr(quantry, "nothing")
