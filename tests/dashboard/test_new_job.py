import io
import zipfile

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import downloaded, press, region

pytestmark = pytest.mark.browser


def slot(page, label):
    return page.locator("fieldset.slot", has=page.locator(f"legend:text-is('{label}')"))


def pick(page, label, files):
    slot(page, label).locator("input").set_input_files(files)


def drop(page, label, path):
    """As from a file manager, which Playwright has no call for."""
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
    page.get_by_label("Devices").fill("cuda")
    press(page, "Start job")
    sent = members(site, f"datasets/{site.shown_job(page)['dataset']}")
    assert sent == {str(f.relative_to(tmp_path)): f.read_bytes() for f in folder.rglob("*.npy")}


def test_a_share_is_typed_as_a_percentage(page, site, searched):
    page.goto(f"{site.url}/#/new")
    for label, id in zip(("Model", "Samples"), searched.ids.values(), strict=True):
        page.get_by_label(f"{label}: an earlier upload", exact=True).select_option(id)
    page.get_by_label("Agreement at least").fill("99.9")
    page.get_by_label("Devices").fill("cuda")
    press(page, "Start job")
    assert site.shown_job(page)["recipe"]["budget"] == {"agreement": 0.999}


def test_each_mistake_is_explained_and_loses_nothing(page, site, small, refusals):
    refusals.append("422")
    page.goto(f"{site.url}/#/new")
    problem = page.locator("form > .problem")
    press(page, "Start job")
    expect(problem).to_contain_text("Model: drop a file")

    pick(page, "Model", small.external)
    expect(slot(page, "Model").get_by_role("alert")).to_contain_text("weights.bin")
    pick(page, "Model", small.model)
    press(page, "Start job")
    expect(problem).to_contain_text("needs sample data")

    pick(page, "Samples", small.misfit)
    page.get_by_text("Advanced recipe").click()
    for recipe, words in (("{", "not valid JSON"), ("[]", "an object"), ('{"schem": 1}', "schem")):
        page.get_by_label("Recipe as JSON").fill(recipe)
        press(page, "Start job")
        expect(problem).to_contain_text(words)

    page.get_by_label("Recipe as JSON").fill("")
    press(page, "Start job")
    expect(region(page, "Outcome")).to_contain_text("The same request would fail again")
    expect(region(page, "Outcome")).to_contain_text(site.shown_job(page)["error"]["code"])


def test_an_upload_shows_its_progress_and_can_be_taken_back(page, site, small):
    page.route("**/v1/models?name=*", lambda route: None)  # never answered
    page.goto(f"{site.url}/#/new")
    pick(page, "Model", small.model)
    expect(page.get_by_role("progressbar", name="Upload of model.onnx")).to_be_visible()
    with page.expect_event("requestfailed"):
        press(page, "Remove model.onnx")
    expect(slot(page, "Model")).to_contain_text("Drop here")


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
    expect(slot(page, "Profile").get_by_role("button", name="Remove")).to_be_visible()


def test_a_compare_job_has_a_report(page, site, small, inputs):
    page.goto(f"{site.url}/#/new?kind=compare&model={inputs['model']}&dataset={inputs['dataset']}")
    pick(page, "Model to judge", small.model)
    press(page, "Start job")
    expect(region(page, "Accuracy")).to_contain_text("200.0 dB")


def test_a_conformance_job_counts_graphs_by_device(page, site):
    page.goto(f"{site.url}/#/new?kind=conformance")
    page.get_by_label("Seeds").fill("1")
    page.get_by_label("Devices").fill("cpu")
    press(page, "Start job")
    cells = region(page, "Devices").locator("tbody tr").first.get_by_role("cell")
    expect(cells.first).to_contain_text("cpu")
    report = site.get(f"jobs/{site.shown_job(page)['id']}/report")
    expect(cells.nth(2)).to_have_text(str(report["devices"][0]["passed"]))
