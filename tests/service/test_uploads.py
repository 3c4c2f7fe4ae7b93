import hashlib
from pathlib import Path

import pytest

from tests.service.conftest import problem

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\nbytes\r\n'


def blobs(settings):
    return list(Path(settings.storage_url).glob("*/blobs/*"))


def test_raw_and_multipart_bodies_give_one_blob(api, small, store_settings):
    content = small.model.read_bytes()
    raw = api.post("/v1/models?name=raw", content=content)
    form = api.post("/v1/models", data={"note": "x"}, files={"file": ("modèle.onnx", content)})
    for response, name in ((raw, "raw"), (form, "modèle.onnx")):
        assert response.status_code == 201
        upload = response.json()
        assert (upload["name"], upload["size"]) == (name, len(content))
        assert upload["sha256"] == hashlib.sha256(content).hexdigest()
        assert api.get(response.headers["location"]).json() == upload
        assert api.get(f"/v1/models/{upload['id']}/content").content == content
    assert [blob.name for blob in blobs(store_settings)] == [upload["sha256"]]
    assert api.post("/v1/models?name=raw", content=content).json() == raw.json()


def test_a_blob_goes_with_its_last_upload(api, small, store_settings):
    content = small.data.read_bytes()
    made = [api.post(f"/v1/datasets?name={name}", content=content) for name in "ab"]
    for response, left in zip(made, (1, 0), strict=True):
        assert api.delete(response.headers["location"]).status_code == 204
        problem(api.get(response.headers["location"]), 404, "not_found")
        assert len(blobs(store_settings)) == left
    assert api.get("/v1/datasets").json() == {"items": [], "next_cursor": None}


def test_an_upload_stays_while_a_job_needs_it(api, ids):
    job = api.post("/v1/jobs", json=ids).json()["id"]
    assert job in problem(api.delete(f"/v1/models/{ids['model']}"), 409, "in_use")
    api.post(f"/v1/jobs/{job}/cancel")
    assert api.delete(f"/v1/models/{ids['model']}").status_code == 204


@pytest.mark.parametrize("resource", ["models", "datasets", "profiles"])
def test_a_file_of_the_wrong_kind_is_not_stored(api, store_settings, resource):
    for content in (b"", b"<!DOCTYPE html><html></html>"):
        problem(api.post(f"/v1/{resource}", content=content), 422)
    assert blobs(store_settings) == []


def test_a_model_without_its_external_data_is_refused(api, small):
    response = api.post("/v1/models", content=small.external.read_bytes())
    assert "weights.bin" in problem(response, 422, "missing_external_data")


def test_a_faulty_form_is_refused(api):
    end = b"--b--\r\n"
    for body in (PART % b"other" + end, PART % b"file", PART % b"file" * 2 + end, b"noise"):
        problem(api.post("/v1/models", content=body, headers=FORM), 422, "invalid_form")


def test_the_size_limit_holds_with_and_without_a_declared_length(make_api):
    api = make_api(max_upload_bytes=100)
    problem(api.post("/v1/models", content=bytes(101)), 413, "too_large")
    problem(api.post("/v1/models", content=iter([bytes(60)] * 2)), 413, "too_large")
    assert api.get("/v1/capabilities").json()["limits"]["upload_bytes"] == 100


def test_a_name_stays_text_in_a_header(api, small):
    made = api.post("/v1/models", params={"name": 'a"\r\nb: é'}, content=small.model.read_bytes())
    disposition = api.get(made.headers["location"] + "/content").headers["content-disposition"]
    assert disposition == "attachment; filename*=UTF-8''a%22%0D%0Ab%3A%20%C3%A9"
