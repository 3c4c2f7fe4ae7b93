import shutil

import pytest
from playwright.sync_api import sync_playwright

from quantry.reports.html import html
from quantry.reports.outcome import Result
from tests.example_reports import named_everywhere

pytestmark = pytest.mark.browser


def test_the_page_is_styled_under_its_own_policy_and_fits_a_phone(tmp_path):
    name = "<script>document.title = 'ran'</script>" + "long" * 40
    file = tmp_path / "report.html"
    file.write_text(html(Result(name, named_everywhere(name))), encoding="utf-8")
    backgrounds, complaints, fetched = set(), [], set()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for scheme in ("light", "dark"):
            page = browser.new_page(color_scheme=scheme, viewport={"width": 375, "height": 700})
            page.on("console", lambda message: complaints.append(message.text))
            page.on("request", lambda request: fetched.add(request.url))
            page.goto(file.as_uri())
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate("document.documentElement.scrollWidth") == 375
            assert page.title().startswith("<script>") and page.locator("svg").count() == 5
    assert (len(backgrounds), complaints, fetched) == (2, [], {file.as_uri()})
