import json
import subprocess

import httpx
import pytest

from quantry import QuantryError
from quantry.cli.demo import quiet_service, sentences
from tests.harness import QUANTRY


def test_the_sentences_differ_in_words_and_length():
    texts = sentences(256)
    assert len(set(texts)) == 256
    assert len({len(text.split()) for text in texts}) > 25


@pytest.mark.slow
def test_the_demo_starts_a_service_and_passes(tmp_path):
    command = [*QUANTRY, "demo", "--report", tmp_path / "report.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "PASSED" in done.stdout
    assert '"logger"' not in done.stdout + done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["task"]["name"], report["size"]["ratio"] > 2) == ("embedding", True)


@pytest.mark.slow
def test_the_log_of_the_demos_service_is_shown_only_if_that_fails(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("QUANTRY_DEVICES", "cpu")
    monkeypatch.setattr("quantry.cli.launcher.hide_environment", lambda: None)  # it is for good
    with pytest.raises(QuantryError), quiet_service(tmp_path) as url:
        assert httpx.post(f"{url}/v1/example").is_success
        assert capfd.readouterr() == ("", "")
        raise QuantryError("internal_error", "The worker's log has more.")
    assert "POST /v1/example 201" in capfd.readouterr().err
