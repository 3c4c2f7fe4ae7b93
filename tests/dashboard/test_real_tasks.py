"""From raw data to a downloaded model by the screens alone, each of which axe finds accessible."""

import io
import json
import shutil
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from quantry.schemas.task_report import TaskReport
from tests import raw_samples
from tests.dashboard.conftest import downloaded, open_site, pick, press, region, slot
from tests.engine.tasks import folders
from tests.harness import ROOT

pytestmark = pytest.mark.browser

AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"


def assert_accessible(page):
    page.evaluate(f"() => {{ {AXE.read_text()} }}")
    # With `preload`, axe fetches the style sheets and the sounds again.
    found = page.evaluate("axe.run({ preload: false })")["violations"]
    assert [(one["id"], one["nodes"][0]["html"][:200]) for one in found] == []


def fill_in(page, site, model, samples):
    page.goto(f"{site.url}/#/new")
    pick(page, "Model", model)
    pick(page, "Samples", samples)
    expect(page.get_by_role("list", name="First samples")).to_be_visible()
    assert_accessible(page)
    return region(page, "What was recognised")


def finish(page):
    press(page, "Start job")
    expect(region(page, "What changed most")).to_be_visible()
    assert_accessible(page)
    return region(page, "What changed most")


def test_photographs_and_a_lone_classifier(page, site, tmp_path):
    model = raw_samples.lone_classifier(tmp_path / "net.onnx")
    found = fill_in(page, site, model, raw_samples.photographs(tmp_path / "photographs"))
    expect(page.get_by_label("Height")).to_have_value("64")
    expect(found.locator("img").first).to_have_js_property("naturalWidth", 64)
    page.get_by_label("Mean").fill("0.5")
    page.get_by_label("Agreement at least").fill("75")
    examples = finish(page)
    expect(examples.locator("img").first).to_have_js_property("naturalWidth", 64)
    expect(examples).to_contain_text("class ")
    expect(region(page, "Accuracy")).to_contain_text("Agreement")
    expect(region(page, "Spread over samples")).to_contain_text("Median sample")
    expect(region(page, "Where it runs")).to_contain_text("ONNX Runtime 1.")
    job = site.shown_job(page)
    assert job["recipe"]["inputs"][0]["image"]["mean"] == [0.5]
    assert downloaded(page, "Download model") == site.http.get(f"jobs/{job['id']}/model").content


def test_a_table_of_sentences_and_a_models_folder(page, site, tmp_path):
    rows = "".join(f"{line} <img src=x>,POSITIVE\n" for line in folders.sentences(60))
    (table := tmp_path / "reviews.csv").write_text(f"text,label\n{rows}")
    found = fill_in(page, site, folders.classifier(tmp_path / "sentiment"), table)
    expect(found).to_contain_text("classification")
    expect(found).to_contain_text("table with the column text")
    expect(region(page, "Recipe")).to_contain_text("samples that get the same class")
    expect(page.get_by_label("Word error rate")).to_have_count(0)
    examples = finish(page)
    expect(examples).to_contain_text("<img src=x>")
    expect(page.locator("main img")).to_have_count(0)
    assert (
        "tokenizer.json"
        in zipfile.ZipFile(io.BytesIO(downloaded(page, "Download model"))).namelist()
    )


def test_recordings_can_be_played(page, site, tmp_path):
    model = raw_samples.sound_classifier(tmp_path / "ears")
    fill_in(page, site, model, raw_samples.recordings(tmp_path / "recordings"))
    page.get_by_label("Scheme").select_option("int8")
    player = finish(page).locator("audio").first
    expect(player).not_to_have_js_property("readyState", 0)
    assert player.evaluate("audio => audio.duration") == pytest.approx(1.1, abs=0.2)


def test_a_detectors_boxes_lie_on_its_pictures(page, site, tmp_path):
    model = raw_samples.detector(tmp_path / "eyes")
    fill_in(page, site, model, raw_samples.photographs(tmp_path / "photographs"))
    page.get_by_label("Scheme").select_option("w2")
    picture = finish(page).locator(".picture:has(.box)").first
    whole, box = picture.bounding_box(), picture.locator(".box").first.bounding_box()
    assert (box["y"] - whole["y"]) / whole["height"] == pytest.approx(0.4, abs=0.02)
    assert box["height"] / whole["height"] == pytest.approx(0.2, abs=0.02)


def test_changed_words_are_marked(page, site, searched):
    texts = {
        "sample": "a.wav",
        "float_answer": "the cat sat down",
        "answer": "the hat sat",
        "change": 1,
    }
    report = site.get(f"jobs/{searched.id}/report") | {
        "task": TaskReport(name="speech-to-text", examples=[texts]).model_dump()
    }
    page.route("**/report", lambda route: route.fulfill(json=report))
    page.goto(f"{site.url}/#/jobs/{searched.id}")
    expect(page.locator("del")).to_have_text(["cat", "down"])
    expect(page.locator("ins")).to_have_text(["hat"])


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_view_is_accessible(page, site, searched, theme):
    id, model = searched.id, searched.ids["model"]
    page.emulate_media(color_scheme=theme)
    views = ["jobs", f"jobs/{id}", "new", "models", f"models/{model}", "profiles", "workers", "key"]
    for address in (*(f"#/{view}" for view in views), f"#/side-by-side?a={id}&b={id}", "docs"):
        page.goto("about:blank")
        page.goto(f"{site.url}/{address}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        expect(page.locator(".later:empty")).to_have_count(0)
        assert_accessible(page)


class _Hub(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def site_with_hub(tmp_path):
    """The hub is a folder with the two kinds of address that the dashboard asks it for."""
    files = folders.classifier(tmp_path / "hub/acme/moods/resolve/main")
    shutil.copy(files / "model.onnx", files / "model_quantized.onnx")
    (files / "model.safetensors").write_bytes(b"a checkpoint, which no job needs")
    (listing := tmp_path / "hub/api/models/acme/moods/revision/main").parent.mkdir(parents=True)
    listing.write_text(
        json.dumps({"siblings": [{"rfilename": one.name} for one in files.iterdir()]})
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Hub, directory=tmp_path / "hub")) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        yield from open_site(tmp_path, HF_ENDPOINT=f"http://127.0.0.1:{hub.server_port}")
        hub.shutdown()


def test_a_model_is_fetched_from_the_hub_by_the_browser(page, site_with_hub, refusals):
    refusals.append("404")
    page.goto(f"{site_with_hub.url}/#/new")
    name = page.get_by_label("Model: its name on the hub", exact=True)
    name.fill("acme/misspelt")
    name.press("Enter")
    expect(slot(page, "Model")).to_contain_text("The hub has no model acme/misspelt")
    name.fill(" hf://acme/moods/ ")
    name.press("Enter")
    expect(region(page, "What was recognised")).to_contain_text("classification")
    (model,) = site_with_hub.get("models")["items"]
    content = site_with_hub.http.get(f"models/{model['id']}/content").content
    assert set(zipfile.ZipFile(io.BytesIO(content)).namelist()) == {
        *(".quantry-folder", "model.onnx", "config.json", "tokenizer.json")
    }
