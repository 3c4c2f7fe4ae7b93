"""What holds on every page: the keyboard, themes, narrow screens and a path prefix."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import needs_chromium, region

pytestmark = pytest.mark.browser


def test_the_keyboard_skips_to_the_content_and_follows_a_link(page, site):
    page.goto(f"{site.url}/#/workers")
    expect(page).to_have_title("Workers · Quantry")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()
    assert page.url.endswith("#/workers")
    page.get_by_role("link", name="Datasets").press("Enter")
    expect(page).to_have_title("Datasets · Quantry")
    expect(page.get_by_role("main")).to_be_focused()


def test_the_theme_is_the_systems_until_it_is_switched(page, site):
    needs_chromium("emulate a dark theme")
    dark, light = "rgb(14, 16, 21)", "rgb(246, 247, 249)"
    page.emulate_media(color_scheme="dark")
    page.goto(site.url)
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Switch theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_no_view_is_wider_than_a_phone(page, site, searched):
    id, model = searched.id, searched.ids["model"]
    page.set_viewport_size({"width": 360, "height": 700})
    views = ["jobs", f"jobs/{id}", "new", "models", f"models/{model}", "workers", "key"]
    for address in (*views, f"side-by-side?a={id}&b={id}"):
        page.goto("about:blank")
        page.goto(f"{site.url}/#/{address}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address


def test_it_works_behind_a_path_prefix(page, site, searched):
    prefixed = f"{site.url}/tools/quantry/"
    strays = []

    def proxy(route):
        url = route.request.url
        if not url.startswith(prefixed):
            strays.append(url)
        route.fulfill(response=route.fetch(url=url.replace(prefixed, f"{site.url}/")))

    page.route("**/*", proxy)
    page.goto(f"{prefixed}#/jobs/{searched.id}")
    expect(region(page, "Layers")).to_be_visible()
    link = page.get_by_role("link", name="Download model")
    assert link.evaluate("link => link.href") == f"{prefixed}v1/jobs/{searched.id}/model"
    page.unroute_all(behavior="wait")
    assert strays == []
