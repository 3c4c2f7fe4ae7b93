import os
import signal
import sys

import pytest

from quantry.cli.main import main

BY_URL_IS_SLOW = pytest.mark.parametrize(
    "either_way", ["in process", pytest.param("by URL", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(params=["in process", "by URL"])
def either_way(request, monkeypatch):
    """The URL of the service that does the work, if one does."""
    if request.param == "by URL":
        monkeypatch.setenv("QUANTRY_URL", request.getfixturevalue("service").url)
    return os.environ.get("QUANTRY_URL")


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in an empty folder, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["quantry", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, "".join(capsys.readouterr())

    yield run
    signal.signal(signal.SIGTERM, handler)


def names(folder):
    return sorted(file.name for file in folder.iterdir())
