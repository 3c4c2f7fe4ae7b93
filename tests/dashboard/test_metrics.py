"""The dashboard knows metrics only from the capabilities, and limits only from the report."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import needs_chromium, press, region, show
from tests.engine.tasks import folders
from tests.example_reports import output, report

pytestmark = pytest.mark.browser


def test_a_new_metric_gets_a_column_and_a_field_of_the_budget(page, site, searched, refusals):
    capabilities = site.get("capabilities")
    like = next(row for row in capabilities["metrics"] if row["name"] == "accuracy_drop")
    capabilities["metrics"].append(like | {"name": "drift", "label": "Drift", "decimals": 2})
    page.route("**/capabilities", lambda route: route.fulfill(json=capabilities))
    show(page, site, searched, report(outputs=[output(drift=0.0312, budget={"drift": 0.05})]))
    expect(region(page, "Outputs")).to_contain_text("3.12 ptHeld: at most 5 pt")

    needs_chromium("read a request's body")
    refusals.append("422")  # the real service has no such metric
    page.get_by_role("link", name="Edit and run").click()
    page.get_by_text("More limits").click()
    page.get_by_label("Drift at most (points)").fill("2")
    with page.expect_request(lambda request: request.url.endswith("/jobs")) as sent:
        press(page, "Start job")
    assert sent.value.post_data_json["recipe"]["budget"] == {"drift": 0.02}


def test_a_group_that_narrowly_missed_leads_and_its_output_does_not_miss(page, site, searched):
    group = {"axis": 1, "channels": "4-83", "sqnr_db": 39.9991, "cosine": 1, "missed": ["sqnr_db"]}
    missed = output(sqnr_db=64.8, budget={"sqnr_db": 40}, missed=["sqnr_db"], groups=[group])
    show(page, site, searched, report(verdict="failed", outputs=[missed]))
    expect(region(page, "Accuracy")).to_contain_text("39.9991 dB")
    expect(region(page, "Accuracy")).to_contain_text("in output logits, channels 4-83")
    expect(region(page, "Outputs").locator(".badge")).to_have_text(
        ["Missed: at least 40 dB", "Held: at least 40 dB"]
    )


def test_strict_and_a_guess_that_is_turned_off_survive_edit_and_run(page, site, inputs):
    page.goto(f"{site.url}/#/new?model={inputs['model']}&dataset={inputs['dataset']}")
    page.get_by_label("Scheme").select_option("w8")
    page.get_by_label("Strict").check()
    page.get_by_text("Advanced recipe").click()
    page.get_by_label("Recipe as JSON").fill('{"outputs": [{"name": "y", "mask": null}]}')
    press(page, "Start job")
    first = site.shown_job(page)["recipe"]
    assert first["strict"] and first["outputs"] == [{"name": "y", "mask": False}]

    page.get_by_role("link", name="Edit and run").click()
    expect(page.get_by_label("Strict")).to_be_checked()
    page.get_by_label("Strict").uncheck()
    press(page, "Start job")
    again = site.shown_job(page)["recipe"]
    assert "strict" not in again and again["outputs"] == first["outputs"]


def test_a_tasks_figures_and_examples_are_shown_as_text(page, site, tmp_path):
    model, texts = folders.translator(tmp_path / "model"), tmp_path / "texts.txt"
    texts.write_text("\n".join(f"<b>{line}</b>" for line in folders.sentences(80)))
    archive = Path(shutil.make_archive(tmp_path / "model", "zip", model))
    ids = {"model": site.upload("model", archive), "dataset": site.upload("dataset", texts)}
    job = site.run(**ids, recipe={"budget": {"wer": 0.6}, "goal": "size"})
    example = site.get(f"jobs/{job['id']}/report")["task"]["examples"][0]
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    expect(region(page, "Accuracy")).to_contain_text("Word error rate")
    expect(region(page, "Task")).to_contain_text("at most 60%")
    expect(region(page, "What changed most")).to_contain_text(example["sample"])
