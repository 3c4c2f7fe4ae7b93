import pytest

from tests.engine.data.signatures import Opener


@pytest.fixture
def load(tmp_path):
    return Opener(tmp_path)
