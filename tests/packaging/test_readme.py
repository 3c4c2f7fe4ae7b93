"""The README's commands as a newcomer pastes them, and the manual's links."""

import json
import re
import shutil
import subprocess
import sys

import httpx
import onnx
import pytest

from quantry.cli.demo import sentences
from tests.harness import ROOT, serving

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def paste(service, tmp_path):
    """Runs the block that has a word, in a checkout that is already set up."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "run").symlink_to(tmp_path / ".venv" / "bin" / "quantry")

    def paste(word):
        blocks = re.findall(r"```(sh|python)\n(.*?)```", README, re.DOTALL)
        ((language, script),) = [block for block in blocks if word in block[1]]
        command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
        script = script.replace("http://127.0.0.1:8000", service.url)
        return subprocess.check_output([*command, script], cwd=tmp_path, text=True)

    return paste


@pytest.mark.slow
def test_the_walk_through_with_curl_and_then_python(paste, tmp_path):
    assert '"status": "succeeded"' in paste("curl")
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["verdict"] == "passed" and report["size"]["ratio"] > 2
    onnx.checker.check_model(tmp_path / "quantized.onnx")
    assert paste("quantry.Client").startswith("passed")


@pytest.mark.slow
def test_the_commands(paste, tmp_path):
    assert "PASSED" in paste("--junit")
    assert all((tmp_path / name).stat().st_size for name in ("report.html", "junit.xml"))


@pytest.mark.slow
def test_the_first_example(paste, tmp_path):
    (tmp_path / "sentences.txt").write_text("\n".join(sentences(200)))
    assert "PASSED" in paste("hf://")
    onnx.checker.check_model(tmp_path / "minilm-int8" / "onnx" / "model.onnx")


@pytest.mark.slow
def test_run_serves(tmp_path):
    with serving(tmp_path, [ROOT / "run"]) as served:
        assert "Quantry" in httpx.get(served.url).text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in README
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
