import json
import re

import onnx
import pytest
from playwright.sync_api import expect

from quantry.schemas.conformance import ConformanceReport, DeviceConformance, Failure, KnownFault
from quantry.schemas.kernels import Kernels
from quantry.schemas.report import TargetCheck
from tests.dashboard.conftest import downloaded, press, region
from tests.small_models import build

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)><u>&amp;"


def chosen_layer(page):
    return region(page, "Chosen layer").get_by_role("heading")


def test_the_report_gives_its_figures_and_its_other_forms(page, site, searched):
    report = searched.report
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    expect(region(page, "Outcome")).to_contain_text(report["verdict"].title())
    expect(region(page, "Size")).to_contain_text(f"{report['size']['ratio']:.2f}x")
    expect(region(page, "Accuracy")).to_contain_text(f"{report['outputs'][0]['sqnr_db']:.1f} dB")
    expect(region(page, "Accuracy")).to_contain_text("Budget25 dB")
    expect(region(page, "Kernels")).to_contain_text(report["kernels"]["verdict"].title())
    page.get_by_text("Export").click()
    assert json.loads(downloaded(page, "JSON")) == report
    page.reload()  # a browser's own list of downloads may have closed the menu
    page.get_by_text("Export").click()
    assert b"<testsuite" in downloaded(page, "JUnit XML")


def test_a_missed_budget_is_marked_where_it_was_missed(page, site, inputs):
    recipe = {"scheme": "w4", "budget": {"sqnr_db": 70, "cosine": 0.50005}}
    job = site.run(**inputs, recipe=recipe, devices=["cpu", "reference"])
    page.goto(f"{site.url}/#/jobs/{job['id']}")
    expect(region(page, "Outcome")).to_contain_text("Failed")
    badges = region(page, "Outputs").locator(".badge")
    expect(badges).to_have_text(["Missed: at least 70 dB", "Held: at least 0.50005"])
    expect(region(page, "Further devices").get_by_role("heading", level=3)).to_have_text(
        "reference"
    )


def test_a_candidate_is_chosen_on_the_plot_and_built_with_a_click(page, site, searched):
    candidates = searched.report["search"]["candidates"]
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    card = region(page, "Candidates")
    expect(card.locator(".candidate")).to_have_count(len(candidates))
    card.get_by_role("radio", name="Size").check()
    card.get_by_role("slider").press("End")
    largest = sorted(candidates, key=lambda candidate: candidate["bytes"])[-1]
    expect(card.get_by_role("heading", level=3)).to_have_text(
        largest["name"].replace("candidate-", "Candidate ")
    )
    press(card, "Build this candidate")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Searched, {largest['name']}")
    assert site.shown_job(page)["recipe"] == largest["recipe"]
    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text("forms by layer for cpu")

    page.get_by_role("link", name="Edit and run").click()
    page.get_by_label("Scheme").select_option("w4")
    expect(region(page, "Recipe")).to_contain_text("each layer's form are gone")
    press(page, "Start job")
    expect(region(page, "Layers").locator(".chip", has_text="w4").first).to_be_visible()


def test_the_plot_and_the_list_of_layers_follow_the_keys(page, site, searched):
    layers = searched.report["layers"]
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    plot = region(page, "Layers").get_by_role("slider")
    plot.press("Home")
    plot.press("ArrowRight")
    expect(chosen_layer(page)).to_have_text("conv2")
    expect(page.get_by_role("listbox").get_by_role("option", selected=True)).to_contain_text(
        "conv2"
    )
    expect(region(page, "Chosen layer").locator(".bin")).to_have_count(16)
    expect(region(page, "Chosen layer").locator(".range")).to_have_count(2)
    page.get_by_role("listbox").press("End")
    expect(chosen_layer(page)).to_have_text(layers[-1]["name"])
    plot.click(position={"x": 50, "y": 100})
    expect(chosen_layer(page)).to_have_text("conv1")


def test_five_thousand_layers_draw_only_what_shows(page, site, searched):
    (sample,) = (layer for layer in searched.report["layers"] if layer["name"] == "conv2")
    layers = [
        {**sample, "name": f"/block.{at}/Conv", "sqnr_db": 30 + at % 17} for at in range(5000)
    ]
    layers[4321]["sqnr_db"] = 3
    page.route("**/report", lambda route: route.fulfill(json={**searched.report, "layers": layers}))
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    expect(chosen_layer(page)).to_have_text("/block.4321/Conv")
    rows = page.get_by_role("listbox").get_by_role("option")
    expect(rows.filter(has_text="/block.4321/")).to_be_visible()
    assert page.locator("*").count() < 1500
    page.get_by_role("listbox").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    expect(rows.last).to_contain_text("/block.4999/Conv")
    page.get_by_label("Find a layer").fill("K.123/")
    expect(rows).to_contain_text(["/block.123/Conv"])
    expect(rows).to_have_count(1)


def test_names_stay_text_and_a_float_layer_says_why(page, site, inputs, tmp_path):
    model = build()
    model.graph.node[0].name = MARKUP
    model.graph.node[-1].output[0] = model.graph.output[0].name = MARKUP
    onnx.save(model, tmp_path / "model.onnx")
    id = site.upload("model", tmp_path / "model.onnx", MARKUP)
    recipe = {"scheme": "int8", "rules": [{"name": MARKUP, "scheme": "float"}]}
    job = site.run(model=id, dataset=inputs["dataset"], recipe=recipe, tags=[MARKUP])
    for address in ("jobs", "models", f"side-by-side?a={job['id']}", f"jobs/{job['id']}"):
        page.goto("about:blank")
        page.goto(f"{site.url}/#/{address}")
        expect(page.get_by_role("main")).to_contain_text(MARKUP)
        expect(page.locator("main img, main u")).to_have_count(0)
    press(page.get_by_role("row", name="A rule asks for float"), "Show 1")
    expect(chosen_layer(page)).to_have_text(MARKUP)


def test_two_jobs_go_side_by_side(page, site, inputs):
    for scheme in ("w8", "w4"):
        site.run(**inputs, name=f"Rival {scheme}", recipe={"scheme": scheme})
    page.goto(f"{site.url}/#/jobs?name=rival")
    page.get_by_label("Pick Rival w8").check()
    page.get_by_label("Pick Rival w4").check()
    page.get_by_role("link", name="See side by side").click()
    expect(page.get_by_role("row", name="Size")).to_contain_text("Better")
    sqnr = region(page, "Figures").get_by_role("row", name=re.compile("^SQNR"))
    expect(sqnr).to_contain_text("Worse")
    expect(region(page, "Layers").get_by_role("row", name="first")).to_contain_text("w4")


def test_a_devices_faults_are_named(page, site, searched):
    """No device here has one, so the report is amended on its way."""
    kernels = Kernels(verdict="failed", layer="conv2", reason="It saturates.", not_integer=["head"])
    target = TargetCheck(name="qnn", simulated=True, violations=["No such operator."])
    faults = {"kernels": kernels.model_dump(), "target": target.model_dump(), "latency": None}
    page.route("**/report", lambda route: route.fulfill(json=searched.report | faults))
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    expect(region(page, "Latency")).to_contain_text("qnn was simulated")
    card = region(page, "Kernels")
    expect(card).to_contain_text("departs from the graph at conv2. It saturates.")
    expect(card).to_contain_text("No such operator.")
    card.get_by_text("1 quantized layer with a float kernel").click()
    expect(card.get_by_role("cell")).to_have_text("head")


def test_failures_of_conformance_lead_to_their_bundles(page, site, searched):
    """Amended likewise."""
    failure = Failure(
        case="case-7",
        seed=7,
        operators=["Add"],
        operand_type="int8",
        message="Off.",
        bundle="7.zip",
    )
    known = KnownFault(name="saturation", description="Sums overflow.", failures=[failure])
    device = DeviceConformance(
        name="cpu", failed=1, failures=[failure], known_faults=[known], skip_reasons={"No fp8": 2}
    )
    report = ConformanceReport(verdict="failed", summary="1 failure.", graphs=4, devices=[device])
    job = site.get(f"jobs/{searched.id}") | {"kind": "conformance"}
    page.route(f"**/v1/jobs/{searched.id}", lambda route: route.fulfill(json=job))
    page.route("**/report", lambda route: route.fulfill(json=report.model_dump()))
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    card = region(page, "Findings on cpu")
    expect(card.get_by_role("link")).to_have_attribute(
        "href", f"v1/jobs/{searched.id}/artifacts/7.zip"
    )
    expect(card).to_contain_text("No fp8")
    card.get_by_text("Known fault: saturation").click()
    expect(card).to_contain_text("Sums overflow.")
