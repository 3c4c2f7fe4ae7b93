"""What the page on operations says, against the real thing."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from quantry import Client
from quantry.cli.redis_server import find_redis
from quantry.hosting.settings import Settings
from tests.harness import ROOT, serving
from tests.small_models import submit

PAGE = (ROOT / "docs/operations.md").read_text()


def section(title):
    return PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def test_the_table_has_every_setting_and_no_other():
    named = set(re.findall(r"QUANTRY_(\w+)", section("Settings")))
    assert named == {name.upper() for name in Settings.model_fields}


@pytest.mark.slow
def test_a_backup_of_a_running_service_restores(small):
    (script,) = re.findall(r"```sh\n(.*?)```", section("Backup and restore"), re.DOTALL)
    path = {"PATH": f"{Path(find_redis()).parent}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory(dir="/tmp") as name:  # short enough to hold the socket
        folder = Path(name)
        data = folder / "quantry-data"
        with serving(data, QUANTRY_LEASE_SECONDS="3") as served, Client(served.url) as client:
            done = client.wait(submit(client, small.model, small.data).id)
            client.download_model(done, folder / "before.onnx")
            report = client.report(done)
            running = submit(client, small.endless, small.data)
            served.engine()
            subprocess.run(
                ["sh", "-ec", script], cwd=folder, env=os.environ | path, check=True, umask=0o022
            )
        assert next(folder.glob("backup-*")).stat().st_mode == data.stat().st_mode == 0o40700
        with (
            serving(next(folder.glob("backup-*")), QUANTRY_LEASE_SECONDS="3") as served,
            Client(served.url) as client,
        ):
            assert client.job(done.id) == done and client.report(done) == report
            client.download_model(done, folder / "after.onnx")
            assert (folder / "after.onnx").read_bytes() == (folder / "before.onnx").read_bytes()
            served.engine()
            assert client.job(running.id).attempt > 1
