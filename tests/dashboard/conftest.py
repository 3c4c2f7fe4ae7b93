"""A real browser on a real service. A test fails on any error that the browser logs.

The browser is Chromium, or Firefox if the variable TEST_BROWSER is `firefox`.
"""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import serving

PATIENCE_MS = int(os.environ.get("TEST_PATIENCE_MS", 180_000))
IN_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def needs_chromium(ability):
    if IN_FIREFOX:
        pytest.skip(f"Firefox's driver cannot {ability}")


class Site:
    """A service, as a test prepares and checks it behind the browser's back."""

    def __init__(self, served, http):
        self.served, self.url, self.http = served, served.url, http

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def upload(self, kind, path, name=None):
        name = name or path.name
        answer = self.http.post(f"{kind}s", params={"name": name}, content=path.read_bytes())
        return answer.raise_for_status().json()["id"]

    def submit(self, **request):
        return self.http.post("jobs", json=request).raise_for_status().json()

    def run(self, **request):
        return self.get(f"jobs/{self.submit(**request)['id']}", wait=PATIENCE_MS / 1000)

    def shown_job(self, page):
        """The job that the browser goes to."""
        page.wait_for_url("**/#/jobs/job_*")
        return self.get(page.url.partition("#/")[2])


def open_site(folder, key=None, **variables):
    variables |= {"QUANTRY_API_KEY": key} if key else {}
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with (
        serving(folder, QUANTRY_DEVICES="cpu", **variables) as served,
        httpx.Client(base_url=f"{served.url}/v1/", headers=headers, timeout=None) as http,
    ):
        yield Site(served, http)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    yield from open_site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="package")
def inputs(site, small):
    return {
        "model": site.upload("model", small.model),
        "dataset": site.upload("dataset", small.data),
    }


@pytest.fixture(scope="package")
def searched(site):
    """A search on the example. Its goal is size, which no timing decides."""
    example = site.http.post("example").raise_for_status().json()
    ids = {field: upload["id"] for field, upload in example.items()}
    job = site.run(**ids, name="Searched", recipe={"goal": "size"})
    return SimpleNamespace(id=job["id"], ids=ids, report=site.get(f"jobs/{job['id']}/report"))


# Playwright keeps an event loop running in this thread, so it must not outlive these tests.
@pytest.fixture(scope="package")
def browser():
    names = ("firefox", "firefox-esr") if IN_FIREFOX else ("chromium", "chromium-browser")
    path = next(filter(None, map(shutil.which, names)), None)
    assert path, f"Install {names[0]}, and put it on PATH."
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        if IN_FIREFOX:  # this channel drives an ordinary Firefox, through WebDriver BiDi
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def refusals():
    """Words of the failed requests that a test provokes, such as `401`."""
    return []


@pytest.fixture
def page(browser, refusals):
    logged = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        # A breach of the content security policy is logged as an error too.
        page.on("console", lambda line: line.type == "error" and logged.append(line.text))
        page.on("pageerror", lambda error: logged.append(str(error)))
        yield page
    assert [
        line
        for line in logged
        if not (line.startswith("Failed to load") and any(word in line for word in refusals))
    ] == []


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def retype(field, text):
    """In Firefox, filling a number field that already has a value only empties it."""
    field.clear()
    field.press_sequentially(text)


def downloaded(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link, exact=True).click()
    return download.value.path().read_bytes()


def slot(page, label):
    return page.locator("fieldset.slot", has=page.locator(f"legend:text-is('{label}')"))


def pick(page, label, files):
    is_folder = isinstance(files, Path) and files.is_dir()
    if is_folder:
        needs_chromium("choose a folder")
    slot(page, label).locator("[type=file]").nth(int(is_folder)).set_input_files(files)


def tick(page, device):
    page.get_by_role("group", name="Devices").locator(f"[value='{device}']").check()


def show(page, site, job, found):
    """Opens a real job's page, with another report in place of its own."""
    fields = found.with_checks().model_dump(mode="json")
    page.route("**/report", lambda route: route.fulfill(json=fields))
    page.goto(f"{site.url}/#/jobs/{job.id}")
