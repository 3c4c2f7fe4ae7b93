"""Finding what a model is, and whether samples fit it, with no worker and no job."""

import base64
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quantry.schemas.fixes import with_fix
from quantry_service import inspections
from tests import raw_samples
from tests.engine.tasks import folders
from tests.service.conftest import problem


def upload(api, kind, path):
    if path.is_dir():
        path = Path(shutil.make_archive(path, "zip", path))
    return api.post(f"/v1/{kind}s", content=path.read_bytes()).raise_for_status().json()["id"]


def inspect(api, **request):
    return api.post("/v1/inspections", json=request).raise_for_status().json()


@pytest.mark.slow
def test_a_mismatch_is_found_with_a_fix_after_which_the_pictures_show(api, tmp_path):
    photographs = raw_samples.photographs(tmp_path / "photographs", 12)
    Image.new("RGB", (30, 20), (250, 0, 0)).save(photographs / "0.jpg")
    ids = {
        "model": upload(api, "model", raw_samples.lone_classifier(tmp_path / "net.onnx")),
        "dataset": upload(api, "dataset", photographs),
    }
    first = inspect(api, **ids)
    assert first["inputs"] == [{"name": "image", "type": "float32", "shape": ["n", 3, 64, 64]}]
    assert (first["problem"]["code"], first["previews"]) == ("missing_image_rule", [])
    second = inspect(api, **ids, recipe=with_fix({}, first["problem"]["fix"]))
    assert (second["problem"], second["sample_count"]) == (None, 12)
    assert second["samples"] == {"calibration": 6, "search": 3, "verdict": 3}
    shown = Image.open(io.BytesIO(base64.b64decode(second["previews"][0]["picture"])))
    assert shown.size == (64, 64) and np.allclose(shown.getpixel((9, 9)), (250, 0, 0), atol=4)
    assert api.get("/v1/jobs").json()["items"] == []


@pytest.mark.slow
def test_a_folder_says_its_task_its_parts_and_its_budget_even_under_a_wrong_one(api, tmp_path):
    model = upload(api, "model", folders.translator(tmp_path / "model"))
    found = api.get(f"/v1/models/{model}/inspection").json()
    assert (found["task"], found["default_budget"]) == ("text-to-text", {"wer": 0.1})
    assert [part["role"] for part in found["parts"]][:2] == ["encoder", "decoder"]
    wrong = inspect(api, model=model, recipe={"budget": {"kl": 0.1}})
    assert wrong["budget_keys"] == ["wer"]
    assert wrong["problem"]["fix"] == {"budget": {"kl": None, "wer": 0.1}}


def test_samples_of_another_shape_are_the_problem(api, ids, small):
    found = inspect(api, model=ids["model"], dataset=upload(api, "dataset", small.misfit))
    assert found["problem"]["fault"] == "input" and found["inputs"][0]["name"] == "x"


def test_bad_and_oversized_requests_are_refused_at_once(api, ids, monkeypatch):
    problem(api.post("/v1/inspections", json={"model": "model_0"}), 422, "unknown_model")
    problem(api.get("/v1/models/model_0/inspection"), 404)
    wrong = api.post("/v1/inspections", json={**ids, "recipe": {"schem": 1}})
    assert "`recipe.schem`: no such field" in problem(wrong, 422)
    monkeypatch.setattr(inspections, "_MOST_SECONDS", 0)
    assert "too much time" in problem(api.post("/v1/inspections", json=ids), 422, "not_inspected")
    monkeypatch.setattr(inspections, "MOST_INSPECTED_BYTES", 100)
    assert "over the limit" in problem(api.post("/v1/inspections", json=ids), 422, "not_inspected")
