import pytest
from playwright.sync_api import expect

from quantry.hosting.settings import Settings
from quantry.store import Store
from tests.dashboard.conftest import downloaded, open_site, press, region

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
