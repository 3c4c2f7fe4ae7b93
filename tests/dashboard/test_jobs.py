import json

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import press, region

pytestmark = pytest.mark.browser


def titles(page):
    return page.locator(".jobs .row-link")


def test_a_running_job_can_be_followed_canceled_and_deleted(page, site, small, inputs):
    endless = site.upload("model", small.endless)
    job = site.submit(model=endless, dataset=inputs["dataset"], recipe={"scheme": "int8"})
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("list", name="Stages")).to_contain_text("Read")
    press(page, "Cancel")
    press(page, "Keep it")
    assert site.shown_job(page)["status"] == "running"
    press(page, "Cancel")
    press(page, "Cancel job")
    expect(region(page, "Outcome")).to_contain_text("Canceled")
    press(page, "Delete job")
    press(page, "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
    assert site.http.get(f"jobs/{job['id']}").status_code == 404


def test_the_events_resume_after_a_break(page, site, inputs):
    job = site.submit(**inputs, devices=["cuda"])
    asked_after = []

    def one_event_at_a_time(route):
        asked_after.append(route.request.headers.get("last-event-id"))
        event = {"id": job["id"], "status": "running", "progress": 0.5, "stage": "search"}
        route.fulfill(body=f": ping\n\ndata: {json.dumps(event)}\nid: {len(asked_after)}-0\n\n")

    page.route("**/events", one_event_at_a_time)
    with page.expect_request(lambda request: request.headers.get("last-event-id") == "2-0"):
        page.goto(f"{site.url}/#/jobs/{job['id']}")
    assert asked_after[:2] == [None, "1-0"]


def test_a_job_that_no_worker_can_take_says_so_and_so_does_its_queue(page, site, inputs):
    job = site.submit(**inputs, devices=["tensorrt"])
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    expect(region(page, "Outcome")).to_contain_text("quantry worker --device tensorrt")
    page.get_by_role("link", name="Workers").click()
    queue = region(page, "Queues").get_by_role("row", name="tensorrt")
    expect(queue).to_contain_text("No worker")
    expect(region(page, site.get("workers")["items"][0]["id"])).to_contain_text("onnxruntime")


def test_filters_and_pages_live_in_the_address_and_the_list_keeps_up(page, site, inputs):
    def submit(number):
        site.submit(**inputs, devices=["cuda"], name=f"Batch {number}", tags=["paged"])

    for number in range(27):
        submit(number)
    page.goto(site.url)
    page.get_by_label("Tag or key=value").fill("paged")
    page.wait_for_url("**/#/jobs?tag=paged")
    expect(titles(page)).to_have_text([f"Batch {number}" for number in range(26, 1, -1)])
    page.get_by_role("link", name="Older").click()
    expect(titles(page)).to_have_text(["Batch 1", "Batch 0"])
    page.get_by_role("link", name="Newer").click()
    expect(titles(page)).to_have_count(25)

    page.get_by_label("Search by job").fill("batch 2 ")
    expect(titles(page)).to_have_count(8)
    page.reload()
    expect(titles(page)).to_have_count(8)
    titles(page).last.focus()
    submit(27)
    expect(titles(page)).to_have_count(9)
    expect(titles(page).last).to_be_focused()

    page.get_by_label("Filter by kind").select_option("profile")
    press(page, "Clear filters")
    expect(titles(page)).to_have_count(25)


def test_a_reused_result_leads_to_its_origin_and_can_be_run_afresh(page, site, inputs):
    first, second = (site.run(**inputs, recipe={"scheme": "fp16"}) for _ in range(2))
    page.goto(f"{site.url}/#/jobs/{second['id']}")
    origin = page.get_by_role("link", name="earlier job")
    expect(origin).to_have_attribute("href", f"#/jobs/{first['id']}")
    press(page, "Run afresh")
    expect(origin).to_be_hidden()
    assert site.shown_job(page)["reuse"] is False


def test_a_model_has_a_history_and_cannot_be_deleted_while_in_use(page, site, small, refusals):
    refusals.append("409")
    model = site.upload("model", small.model, "storied.onnx")
    job = site.submit(model=model, devices=["cuda"], name="Its one job", recipe={"scheme": "w8"})
    page.goto(f"{site.url}/#/models")
    page.get_by_role("link", name="storied.onnx", exact=True).click()
    expect(titles(page)).to_have_text(["Its one job"])
    press(page, "Delete storied.onnx")
    press(page, "Delete")
    expect(page.locator("#toasts")).to_contain_text("needs this model")
    site.http.post(f"jobs/{job['id']}/cancel")
    press(page, "Delete storied.onnx")
    press(page, "Delete")
    expect(page.get_by_role("heading", level=1)).to_have_text("Models")
    assert site.http.get(f"models/{model}").status_code == 404


def test_an_outage_is_told_and_passes_by_itself(page, site, refusals):
    refusals.append("ERR_INTERNET_DISCONNECTED")
    page.goto(f"{site.url}/#/workers")
    expect(page.get_by_text("Live", exact=True)).to_be_visible()
    page.context.set_offline(True)
    expect(page.locator("#toasts")).to_contain_text("The service does not answer")
    page.context.set_offline(False)
    expect(page.locator("#toasts")).to_be_empty()


@pytest.mark.parametrize("address", ["jobs/job_0", "nowhere"])
def test_a_wrong_address_offers_a_way_out(page, site, refusals, address):
    refusals.append("404")
    page.goto(f"{site.url}/#/{address}")
    page.get_by_role("link", name="See all jobs").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
