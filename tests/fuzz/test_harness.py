import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RUNS = {"archive": 3000, "model": 3000, "dataset": 3000, "profile": 1000}
# Guidance by comparisons and by time spent depends on addresses and on the clock.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-entropic_scale_per_exec_time=0"]


@pytest.mark.parametrize("reader", RUNS)
def test_a_short_run_finds_no_crash(tmp_path, reader):
    pytest.importorskip("atheris", reason="it is built only for Linux on x86-64")
    options = [f"-runs={RUNS[reader]}", f"-artifact_prefix={tmp_path}/", *REPEATABLE]
    # Instrumented code tells nothing of the tests' coverage, and measuring it is slow.
    environment = {name: text for name, text in os.environ.items() if "COV" not in name}
    run = subprocess.run(
        [sys.executable, "-m", "tests.fuzz.harness", reader, *options],
        cwd=Path(__file__).parents[2],
        env=environment | {"PYTHONHASHSEED": "0", "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert run.returncode == 0, run.stdout[-3000:] + run.stderr[-3000:]
    assert f"Done {RUNS[reader]} runs" in run.stderr
