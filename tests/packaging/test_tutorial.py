"""The tutorial's commands, pasted in order into one shell, do what the page says."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(languages):
    return re.findall(rf"```({languages})\n(.*?)```", TUTORIAL, re.DOTALL)


def shape(line):
    """What a line of output keeps on any machine: no figures, and no words about speed."""
    line = re.sub(r"(?<=smaller).*(?=, (within|outside))", "", line)
    return re.sub(r"[\d.]+", "N", line).split()


@pytest.mark.slow
def test_the_tutorial_runs_and_prints_what_it_shows(service, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "".join(
        code if language == "sh" else f"python - <<'END'\n{code}END\n"
        for language, code in blocks("sh|python")
    )
    printed = subprocess.check_output(
        ["sh", "-ec", script.replace("http://127.0.0.1:8000", service.url)],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"},
        text=True,
    )

    assert re.findall(r"^(PASSED|FAILED)", printed, re.M) == ["PASSED", "FAILED", *["PASSED"] * 2]
    assert "exit status 1\n" in printed and re.search(r"job_.*tutorial", printed)
    shown_db, printed_db = (
        float(re.search(r"^logits +([\d.]+) dB", text, re.M)[1]) for text in (TUTORIAL, printed)
    )
    assert printed_db == pytest.approx(shown_db, abs=1)
    before, after = re.findall(r"^\w+\.onnx (\[.*\])$", printed, re.M)
    assert before == after
    assert (tmp_path / "tutorial/report.html").stat().st_size

    shapes = [shape(line) for line in printed.splitlines()]
    shown = [line for _, text in blocks("text") for line in text.splitlines()]
    assert [line for line in shown if shape(line) not in shapes] == []
