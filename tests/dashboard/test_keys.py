import pytest
from playwright.sync_api import expect

from quantry.hosting.settings import Settings
from quantry.store import Store
from tests.dashboard.conftest import downloaded, needs_chromium, open_site, pick, press, region

pytestmark = pytest.mark.browser

FIRST_KEY = "the-first-key"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    yield from open_site(tmp_path_factory.mktemp("locked"), FIRST_KEY)


@pytest.fixture
def keys(locked):
    stores = locked.served.stores()
    settings = Settings(
        redis_url=stores["QUANTRY_REDIS_URL"], storage_url=stores["QUANTRY_STORAGE_URL"]
    )
    return Store(settings).keys


@pytest.fixture
def refusals():
    return ["401"]


def enter(page, key):
    page.get_by_label("API key").fill(key)
    press(page, "Use this key")


def test_a_newcomer_gives_a_key_tries_the_example_and_saves_the_result(page, locked, keys):
    _, secret = keys.create("vision")
    page.goto(locked.url)
    for wrong, words in (("guess", "not this service's"), ("“quoted”", "Copy it again")):
        enter(page, wrong)
        expect(page.get_by_role("alert")).to_contain_text(words)
    enter(page, f" {secret} ")
    expect(page.get_by_role("link", name="Project vision")).to_be_visible()

    with page.expect_response("**/events") as events:
        press(page, "Try the example")
    assert events.value.ok
    expect(region(page, "Candidates")).to_be_visible()
    path = f"{page.url.partition('#/')[2]}/model"
    model = locked.http.get(path, headers={"Authorization": f"Bearer {secret}"})
    needs_chromium("follow the download of a blob")
    assert downloaded(page, "Download model") == model.raise_for_status().content


def test_a_key_lasts_as_long_as_the_user_says(page, locked):
    def heading_in_a_new_tab():
        tab = page.context.new_page()
        tab.goto(f"{locked.url}/#/workers")
        return tab.get_by_role("heading", level=1)

    page.goto(f"{locked.url}/#/workers")
    enter(page, FIRST_KEY)
    expect(page).to_have_title("Workers · Quantry")
    expect(heading_in_a_new_tab()).to_have_text("This service needs a key")

    page.get_by_role("link", name="Project default").click()
    page.get_by_label("Remember it").check()
    enter(page, FIRST_KEY)
    expect(page).to_have_title("Jobs · Quantry")
    expect(heading_in_a_new_tab()).to_have_text("Workers")

    page.get_by_role("link", name="Project default").click()
    press(page, "Forget my key")
    expect(page.get_by_role("heading", level=1)).to_have_text("This service needs a key")
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_tab_writes_to_the_project_that_it_shows(page, locked, keys, small):
    secrets = {project: keys.create(project)[1] for project in ("first", "second")}
    other = page.context.new_page()
    for tab, (project, secret) in zip((page, other), secrets.items(), strict=True):
        tab.goto(f"{locked.url}/#/key")
        tab.get_by_label("Remember it").check()
        enter(tab, secret)
        expect(tab.get_by_role("link", name=f"Project {project}")).to_be_visible()
    page.bring_to_front()
    page.get_by_role("link", name="New job").click()
    pick(page, "Model", small.model)
    expect(region(page, "What was recognised")).to_be_visible()
    expect(page.get_by_role("link", name="Project first")).to_be_visible()
    for project, count in (("first", 1), ("second", 0)):
        headers = {"Authorization": f"Bearer {secrets[project]}"}
        assert len(locked.http.get("models", headers=headers).json()["items"]) == count


def test_a_form_outlasts_a_new_sign_in(page, locked, keys):
    _, secret = keys.create("patient")
    page.goto(f"{locked.url}/#/new?kind=conformance")
    enter(page, secret)
    page.get_by_label("Name", exact=True).fill("Typed with care")
    keys.revoke(secret)
    press(page, "Start job")
    enter(page, keys.create("patient")[1])
    expect(page.get_by_label("Name", exact=True)).to_have_value("Typed with care")


def test_a_service_without_keys_does_not_pretend_to_take_one(page, site):
    page.goto(f"{site.url}/#/key")
    enter(page, "anything")
    expect(page.get_by_role("alert")).to_contain_text("has no keys yet")


def test_a_read_only_key_sees_no_writes_and_a_revoked_one_is_asked_again(page, locked, keys, small):
    job = locked.run(model=locked.upload("model", small.model), recipe={"scheme": "w8"})
    _, secret = keys.create("default", read_only=True)
    page.goto(f"{locked.url}/#/jobs/{job['id']}")
    enter(page, secret)
    expect(page.get_by_role("link", name="Download model")).to_be_visible()
    expect(page.get_by_role("link", name="read-only")).to_be_visible()
    expect(page.get_by_role("link", name="New job")).to_have_count(0)
    expect(page.get_by_role("link", name="Edit and run")).to_have_count(0)
    expect(page.get_by_role("button", name="Delete job")).to_have_count(0)

    page.get_by_role("link", name="Workers").click()
    keys.revoke(secret)
    expect(page.get_by_role("main")).to_contain_text("no longer accepted")
