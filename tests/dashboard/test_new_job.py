import io
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import (
    IN_FIREFOX,
    downloaded,
    needs_chromium,
    pick,
    press,
    region,
    retype,
    slot,
    tick,
)

pytestmark = pytest.mark.browser


def drop(page, label, path):
    """As from a file manager, which only Chromium's own protocol can act out."""
    if IN_FIREFOX:
        pick(page, label, path)
        return
    box = slot(page, label).locator(".drop-zone").bounding_box()
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        devtools.send("Input.dispatchDragEvent", event)
    expect(slot(page, label)).to_contain_text(path.name)


def members(site, path):
    with zipfile.ZipFile(io.BytesIO(site.http.get(f"{path}/content").content)) as bundle:
        return {name: bundle.read(name) for name in bundle.namelist()}


def test_files_and_a_budget_become_a_job_whose_model_can_be_saved(page, site, small):
    page.goto(f"{site.url}/#/new")
    drop(page, "Model", small.model)
    pick(page, "Samples", small.data)
    pick(page, "Evaluation set", small.other_data)
    page.get_by_label("Target", exact=True).select_option("cpu-vnni")
    page.get_by_label("Scheme").select_option("w8")
    page.get_by_label("SQNR at least").fill("12.5")
    page.get_by_text("Advanced recipe").click()
    page.get_by_label("Recipe as JSON").fill('{"budget": {"cosine": 0.9}, "block_size": 16}')
    page.get_by_label("Tags").fill("branch=main, by=form")
    press(page, "Start job")

    job = site.shown_job(page)
    budget = {"sqnr_db": 12.5, "cosine": 0.9}
    assert job["recipe"] == {
        "target": "cpu-vnni",
        "scheme": "w8",
        "block_size": 16,
        "budget": budget,
    }
    assert job["tags"] == {"branch": "main", "by": "form"}
    names = {"model": "model.onnx", "dataset": "data.npz", "evaluation": "other.npz"}
    assert job["upload_names"] == names
    assert downloaded(page, "Download model") == site.http.get(f"jobs/{job['id']}/model").content

    page.get_by_role("link", name="Edit and run").click()
    press(page, "Start job")
    again = site.shown_job(page)
    for field in ("model", "dataset", "evaluation", "recipe", "tags"):
        assert again[field] == job[field]


def test_a_model_and_its_external_data_go_as_one_zip(page, site, small):
    files = [small.external, small.external.with_name("weights.bin")]
    page.goto(f"{site.url}/#/new")
    pick(page, "Model", files)
    page.get_by_label("Scheme").select_option("w8")
    press(page, "Start job")
    job = site.shown_job(page)
    assert job["upload_names"] == {"model": "external.zip"}
    sent = members(site, f"models/{job['model']}")
    assert sent == {file.name: file.read_bytes() for file in files}
    expect(region(page, "Outcome")).to_contain_text("Unverified")


def test_a_dropped_folder_arrives_whole(page, site, inputs, tmp_path):
    folder = tmp_path / "échantillons"
    (folder / "deep").mkdir(parents=True)
    for number in range(130):
        np.save(folder / "deep" / f"{number}.npy", np.full((1, 64), number, np.float32))
    page.goto(f"{site.url}/#/new?model={inputs['model']}")
    drop(page, "Samples", folder)
    tick(page, "cuda")
    press(page, "Start job")
    sent = members(site, f"datasets/{site.shown_job(page)['dataset']}")
    assert sent == {str(f.relative_to(tmp_path)): f.read_bytes() for f in folder.rglob("*.npy")}


def test_a_share_is_typed_as_a_percentage(page, site, searched):
    page.goto(f"{site.url}/#/new")
    for label, id in zip(("Model", "Samples"), searched.ids.values(), strict=True):
        page.get_by_label(f"{label}: an earlier upload", exact=True).select_option(id)
    page.get_by_label("Agreement at least").fill("0.99")
    expect(region(page, "Recipe")).to_contain_text("That is 0.99%. For 99%, type 99.")
    assert not page.locator("form").evaluate("form => form.checkValidity()")
    retype(page.get_by_label("Agreement at least"), "99.9")
    tick(page, "cuda")
    press(page, "Start job")
    assert site.shown_job(page)["recipe"]["budget"] == {"agreement": 0.999}


def test_a_limit_that_is_being_typed_when_the_inspection_arrives_stays_whole(page, site, inputs):
    held = []
    page.route("**/v1/inspections", lambda route: held.append(route))
    with page.expect_request("**/v1/inspections"):
        page.goto(f"{site.url}/#/new?model={inputs['model']}")
    page.get_by_label("Agreement at least").press_sequentially("9")
    found = site.get(f"models/{inputs['model']}/inspection")
    held[0].fulfill(json=found | {"budget_keys": ["cosine", "agreement"]})
    expect(page.get_by_label("Cosine").first).to_be_visible()
    page.keyboard.type("9.5")
    expect(page.get_by_label("Agreement at least").first).to_have_value("99.5")


def test_each_mistake_is_explained_and_loses_nothing(page, site, small, refusals):
    refusals.append("422")
    page.goto(f"{site.url}/#/new")
    problem = page.locator("form > .problem")
    press(page, "Start job")
    expect(problem).to_contain_text("Model: drop a file")

    pick(page, "Model", small.external)
    refusal = "'weights.bin'. Drop the model together with those files."
    expect(slot(page, "Model").get_by_role("alert")).to_contain_text(refusal)
    pick(page, "Model", small.model)
    press(page, "Start job")
    expect(problem).to_contain_text("needs sample data. Drop some under Samples, or")

    pick(page, "Samples", small.misfit)
    page.get_by_text("Advanced recipe").click()
    for recipe, words in (("{", "not valid JSON"), ("[]", "an object"), ('{"schem": 1}', "schem")):
        page.get_by_label("Recipe as JSON").fill(recipe)
        press(page, "Start job")
        expect(problem).to_contain_text(words)

    page.get_by_label("Recipe as JSON").fill("")
    page.get_by_label("Name", exact=True).fill("Doomed")
    press(page, "Start job")
    expect(problem).to_contain_text("This job would fail")
    assert site.get("jobs", name="Doomed")["items"] == []
    press(page, "Start anyway")
    expect(region(page, "Outcome")).to_contain_text("The same request would fail again")
    expect(region(page, "Outcome")).to_contain_text(site.shown_job(page)["error"]["code"])

    page.go_back()
    expect(page.get_by_label("Name", exact=True)).to_have_value("Doomed")
    expect(slot(page, "Samples")).to_contain_text(small.misfit.name)


def test_an_upload_shows_its_progress_and_can_be_taken_back(page, site, small):
    needs_chromium("see that a held request was aborted")
    page.route("**/v1/models?name=*", lambda route: None)  # never answered
    page.goto(f"{site.url}/#/new")
    pick(page, "Model", small.model)
    expect(page.get_by_role("progressbar", name="Upload of model.onnx")).to_be_visible()
    with page.expect_event("requestfailed"):
        press(page, "Remove model.onnx")
    expect(slot(page, "Model")).to_contain_text("Drop here")


def test_a_job_that_was_started_during_an_upload_starts_after_the_form_is_left(page, site, small):
    held = []
    page.route("**/v1/models?name=*", lambda route: held.append(route))
    page.goto(f"{site.url}/#/new")
    with page.expect_request("**/v1/models?name=*"):
        pick(page, "Model", small.model)
    page.get_by_label("Scheme").select_option("w8")
    page.get_by_label("Name", exact=True).fill("Left behind")
    press(page, "Start job")
    page.get_by_role("link", name="Workers").click()
    expect(page).to_have_title("Workers · Quantry")
    held[0].fulfill(status=201, json=site.get(f"models/{site.upload('model', small.model)}"))
    expect(page.locator("#toasts")).to_contain_text("The job “Left behind” has started.")
    assert page.url.endswith("#/workers") and site.get("jobs", name="left behind")["items"]


def test_a_model_that_comes_with_its_samples_fills_both_slots(page, site, small):
    page.goto(f"{site.url}/#/new")
    pick(page, "Model", [small.model, small.data])
    expect(slot(page, "Model").get_by_role("button", name="Remove model.onnx")).to_be_visible()
    expect(slot(page, "Samples").get_by_role("button", name="Remove data.npz")).to_be_visible()
    expect(region(page, "What was recognised")).to_contain_text("x float32 [1, 64]")


def test_an_edited_job_means_what_its_form_shows(page, site, small, inputs, refusals):
    needs_chromium("read a request's body")
    refusals.append("404")
    evaluation = site.upload("dataset", small.other_data, "gone.npz")
    job = site.run(**inputs, evaluation=evaluation, recipe={"scheme": "w4"})
    site.http.delete(f"datasets/{evaluation}").raise_for_status()
    page.goto(f"{site.url}/#/new?from={job['id']}")
    expect(slot(page, "Evaluation set")).to_contain_text("has been deleted")
    page.get_by_label("Target", exact=True).select_option("nnapi")
    expect(region(page, "Recipe")).to_contain_text("cannot run w4, so the scheme is now auto")
    with page.expect_request(lambda request: request.url.endswith("/jobs")) as sent:
        press(page, "Start job")
    assert sent.value.post_data_json["devices"] == []


def test_an_errors_fix_is_a_button(page, site, inputs):
    job = site.run(**inputs, recipe={"scheme": "w8", "budget": {"accuracy_drop": 0.5}})
    assert job["error"]["fix"]
    page.goto(f"{site.url}/#/new?from={job['id']}")
    press(page, "Apply this fix")
    expect(page.get_by_label("Agreement at least")).to_have_value("99")
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    press(page, "Run with this fix")
    expect(region(page, "Accuracy")).to_contain_text("Agreement")


def test_a_partition_job_lists_its_parts(page, site, inputs):
    page.goto(f"{site.url}/#/new?model={inputs['model']}")
    page.get_by_role("radio", name="Partition").check()
    page.get_by_label("Operators").fill("MatMul, ")
    page.get_by_label("Save each part").check()
    press(page, "Start job")
    expect(region(page, "Partitions").locator("tbody tr")).to_contain_text(["first", "second"])
    expect(region(page, "Parts").get_by_role("link")).to_have_count(3)


def test_a_profile_job_leads_to_a_job_that_uses_it(page, site, inputs):
    page.goto(f"{site.url}/#/new?kind=profile&model={inputs['model']}&dataset={inputs['dataset']}")
    press(page, "Start job")
    page.get_by_role("link", name="Quantize with it").click()
    expect(slot(page, "Profile")).to_contain_text("model.profile.json")
    page.get_by_label("SQNR at least").fill("20")
    press(page, "Start job")
    expect(region(page, "Outcome")).to_contain_text("Passed")


def test_a_compare_job_has_a_report(page, site, small, inputs):
    page.goto(f"{site.url}/#/new?kind=compare&model={inputs['model']}&dataset={inputs['dataset']}")
    pick(page, "Model to judge", small.model)
    press(page, "Start job")
    expect(region(page, "Accuracy")).to_contain_text("200.0 dB")


def test_a_conformance_job_counts_graphs_by_device(page, site):
    page.goto(f"{site.url}/#/new?kind=conformance")
    retype(page.get_by_label("Seeds"), "1")
    tick(page, "cpu")
    press(page, "Start job")
    cells = region(page, "Devices").locator("tbody tr").first.get_by_role("cell")
    expect(cells.first).to_contain_text("cpu")
    report = site.get(f"jobs/{site.shown_job(page)['id']}/report")
    expect(cells.nth(2)).to_have_text(str(report["devices"][0]["passed"]))
