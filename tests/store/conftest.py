import pytest

from quantry.schemas.job import QuantizeRequest


@pytest.fixture
def submit(store, small):
    def submit(project="default", key=None, **fields):
        model = store.uploads.add(project, "model", "m", small.model)
        return store.jobs.submit(project, QuantizeRequest(model=model.id, **fields), key)

    return submit
