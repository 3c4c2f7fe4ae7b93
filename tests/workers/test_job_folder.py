import subprocess
import sys
import tempfile
from pathlib import Path

from quantry_workers.job_folder import job_folder
from tests.harness import running

HOLD = """
from quantry_workers.job_folder import job_folder
with job_folder("job_1") as folder:
    print(folder, flush=True)
    input()
"""


def test_a_folder_is_removed_once_its_worker_has_been_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with running([sys.executable, "-c", HOLD], {"TMPDIR": str(tmp_path)}, **pipes) as worker:
        theirs = Path(worker.stdout.readline().strip())
        with job_folder("job_1"):
            assert theirs.exists()
        worker.kill()
    with job_folder("job_2") as folder:
        assert list(tmp_path.iterdir()) == [folder]
    assert not folder.exists()
