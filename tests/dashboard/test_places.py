"""Lists keep their place, and a question stays with what it is about."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import press, region

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def rows(site, inputs):
    request = {**inputs, "recipe": {"scheme": "w8"}, "tags": ["placed"]}
    return [site.run(**request, name=f"Row {number}.") for number in range(54)]


def test_a_list_is_where_it_was_after_back_a_reload_and_a_deletion(page, site, rows):
    page.goto(f"{site.url}/#/jobs?tag=placed")
    page.get_by_role("link", name="Older").click()
    row = page.get_by_role("link", name="Row 5.")
    row.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Row 5.")
    page.go_back()
    expect(row).to_be_in_viewport()
    assert page.evaluate("scrollY") > 300
    page.reload()
    expect(row).to_be_in_viewport()

    row.click()
    press(page, "Delete job")
    press(page, "Delete")
    expect(page.get_by_role("link", name="Row 6.")).to_be_in_viewport()
    expect(row).to_have_count(0)
    expect(page.get_by_label("Tag or key=value")).to_have_value("placed")


def test_a_question_names_its_job_and_closes_with_its_page(page, site, rows):
    page.goto(f"{site.url}/#/jobs?tag=placed")
    page.get_by_role("link", name="Row 53.").click()
    press(page, "Delete job")
    expect(page.get_by_role("dialog")).to_contain_text("Delete the job “Row 53.”?")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert site.get(f"jobs/{rows[53]['id']}")["status"] == "succeeded"


def test_any_two_jobs_can_be_ticked_or_found(page, site, rows):
    page.goto(f"{site.url}/#/jobs?tag=placed")
    page.get_by_label("Pick Row 52.").check()
    page.get_by_label("Search by job").fill(rows[0]["id"][4:14].upper())
    page.get_by_label("Pick Row 0.").check()
    page.get_by_role("link", name="See side by side").click()
    expect(page.get_by_label("Job A", exact=True)).to_have_value(rows[52]["id"])
    expect(page.get_by_label("Job B", exact=True)).to_have_value(rows[0]["id"])
    page.get_by_label("Find job B").fill("ROW 1.")
    expect(page.get_by_label("Job B", exact=True).locator("option")).to_have_count(3)


def test_jobs_on_other_samples_are_not_called_better_or_worse(page, site, small, inputs, rows):
    other = site.upload("dataset", small.other_data)
    job = site.run(**inputs, evaluation=other, recipe={"scheme": "w4"})
    page.goto(f"{site.url}/#/side-by-side?a={rows[0]['id']}&b={job['id']}")
    expect(page.get_by_role("main")).to_contain_text("not judged on the same samples")
    leading = region(page, "Figures").locator("tbody tr").first
    expect(leading).to_contain_text("Held: at least 15 dB")
    expect(leading).to_contain_text("Other samples")


def test_a_models_page_shows_its_inputs_and_its_jobs_over_time(page, site, inputs, rows):
    page.goto(f"{site.url}/#/models/{inputs['model']}")
    expect(region(page, "What it is")).to_contain_text("x float32")
    expect(region(page, "Over time").get_by_role("img")).to_have_count(3)
