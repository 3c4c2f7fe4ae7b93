import json

import numpy as np
import pytest

from quantry.engine.jobs import entry_points as tasks
from quantry.errors import InputError
from quantry.schemas.recipe import Recipe
from tests.engine.runs import (
    draws,
    images,
    language_model,
    perceptron,
    quantize,
    residual_network,
    save,
    sentences,
)


def profiled(folder, model, feeds):
    source, path = save(folder, model), folder / "profile.json"
    report = tasks.profile(source, path, data=save(folder, feeds=feeds), recipe=Recipe())
    assert report.samples.calibration == len(feeds)
    return source, path


def test_a_saved_profile_gives_the_model_that_calibrating_gives(tmp_path):
    source, profile = profiled(tmp_path, residual_network(), images())
    job = {"evaluation": images(seed=1), "scheme": "int8"}
    direct = quantize(tmp_path, source, images(), **job)
    reused = quantize(tmp_path, source, images(), profile=profile, **job)
    assert reused.report.outputs[0].sqnr_db == pytest.approx(
        direct.report.outputs[0].sqnr_db, abs=0.3
    )
    assert reused.layer("stem").parameters == pytest.approx(direct.layer("stem").parameters)


@pytest.mark.parametrize(
    "recipe",
    [
        {"scheme": "int8"},
        {"scheme": "int8-static", "calibration": "entropy", "symmetry": "symmetric"},
        {"scheme": "int16", "target": "qnn", "inputs": [{"name": "ids", "shape": [1, 12]}]},
        {"scheme": "w8"},
        {"scheme": "auto"},
    ],
    ids=str,
)
def test_one_profile_serves_any_recipe_with_no_samples(tmp_path, recipe):
    source, profile = profiled(tmp_path, language_model(outlier=20), sentences())
    result = quantize(tmp_path, source, profile=profile, **recipe)
    assert result.report.verdict == "unverified"
    assert "steps_need_samples" in result.codes
    assert result.sqnr(sentences(seed=1)) > (10 if "static" in recipe["scheme"] else 20)


def test_an_edited_range_is_used_as_it_stands(tmp_path):
    source, profile = profiled(tmp_path, residual_network(), images())
    saved = json.loads(profile.read_text())
    saved["tensors"]["e"]["max"] = 51
    saved["tensors"]["x"] = {"min": -10, "max": 15.5}
    profile.write_text(json.dumps(saved, indent=2), encoding="utf-8-sig")
    result = quantize(tmp_path, source, images(), profile=profile, scheme="int8")
    assert result.layer("outer").range == pytest.approx((0, 51))
    assert result.layer("stem").range == pytest.approx((-10, 15.5))


def test_the_verdict_never_uses_a_sample_that_the_profile_saw(tmp_path):
    source, profile = profiled(tmp_path, residual_network(), images(30))
    more = quantize(tmp_path, source, images(48), profile=profile, scheme="int8").report
    assert (more.samples.calibration, more.samples.verdict) == (30, 18)
    same = quantize(tmp_path, source, images(30), profile=profile, scheme="int8")
    assert (same.report.verdict, same.report.samples.verdict) == ("unverified", 0)
    assert "no_unseen_samples" in same.codes
    with pytest.raises(InputError, match="no sample is left"):
        quantize(tmp_path, source, images(30), profile=profile, budget={"sqnr_db": 20})


def test_a_profile_of_another_model_is_refused(tmp_path):
    _, profile = profiled(tmp_path, language_model(), sentences(4))
    with pytest.raises(InputError, match="another model"):
        quantize(tmp_path, language_model(outlier=2), sentences(), profile=profile)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"min": 3, "max": 1}, "min 3.0 is above max 1.0"),
        ({"min": float("nan"), "max": 1}, "x.min"),
    ],
)
def test_an_impossible_range_is_refused_by_name(tmp_path, edit, cause):
    source, profile = profiled(tmp_path, residual_network(), images(4))
    saved = json.loads(profile.read_text())
    saved["tensors"]["x"] = edit
    profile.write_text(json.dumps(saved))
    with pytest.raises(InputError, match=cause):
        quantize(tmp_path, source, profile=profile, scheme="int8")


def test_a_profiles_rows_are_known_in_other_batches_and_version_1_says_they_are_not(tmp_path):
    rows = draws(1, 32, count=12)
    batches = [{"x": np.concatenate([row["x"] for row in rows[i::3]])} for i in range(3)]
    source, profile = profiled(tmp_path, perceptron(32, 32), batches)
    job = {"evaluation": rows + draws(1, 32, count=8, seed=1), "profile": profile, "scheme": "w8"}
    assert quantize(tmp_path, source, **job).report.samples.verdict == 8
    saved = json.loads(profile.read_text())
    del saved["rows"]
    profile.write_text(json.dumps(saved | {"version": 1}))
    assert "profile_rows_unknown" in quantize(tmp_path, source, **job).codes
    assert quantize(tmp_path, source, batches, **job).report.samples.verdict == 8
