from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from quantry_service.app import create_app


@pytest.fixture
def make_api(store, store_settings):
    """The API on a real Redis with no worker, so that a test moves each job itself."""
    with ExitStack() as stack:

        def make_api(**changes):
            app = create_app(store_settings.model_copy(update=changes))
            return stack.enter_context(TestClient(app, base_url="http://127.0.0.1:8000"))

        yield make_api


@pytest.fixture
def api(make_api):
    return make_api()


@pytest.fixture
def ids(api, small):
    return {
        "model": api.post("/v1/models", content=small.model.read_bytes()).json()["id"],
        "dataset": api.post("/v1/datasets", content=small.data.read_bytes()).json()["id"],
    }


def problem(response, status, code=None):
    """The detail of a response that must be this problem."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status and body["title"] and body["code"]
    assert code in (None, body["code"])
    return body["detail"]
