import signal
import socket
import subprocess

import psutil
import pytest

from quantry import Client, InputError, QuantryError
from quantry.cli.launcher import launch
from quantry.cli.redis_server import find_redis
from tests.harness import QUANTRY, gone, serving, until
from tests.small_models import submit


@pytest.mark.slow
def test_ctrl_c_stops_everything_and_a_restart_resumes_the_job(tmp_path, small):
    data = tmp_path / ("a long name, with spaces #" + "x" * 80)
    (tmp_path / "service").mkdir()
    (tmp_path / "service" / "__init__.py").write_text("raise SystemExit('shadowed')")
    command = [QUANTRY[0], "-P", *QUANTRY[1:]]
    with serving(data, command, tmp_path) as served, Client(served.url) as client:
        job = submit(client, small.endless, small.data)
        served.engine()
        family = served.descendants()
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 0
        until(lambda: all(map(gone, family)), 5)
    # Had the job not been handed back, its lease would keep it from a second attempt.
    with serving(data, QUANTRY_LEASE_SECONDS="600") as served, Client(served.url) as client:
        served.engine()
        assert client.job(job.id).attempt == 2
        family = served.descendants()
        served.process.kill()
        until(lambda: all(map(gone, family)), 10)


@pytest.mark.slow
def test_whatever_dies_is_started_again(tmp_path, small):
    with serving(tmp_path) as served, Client(served.url) as client:
        earlier = client.wait(submit(client, small.model, small.data).id)
        children = psutil.Process(served.process.pid).children()
        assert len(children) == 3
        for child in children:
            child.kill()
        until(lambda: all(map(gone, children)))
        assert client.wait(earlier.id) == earlier
        assert client.wait(submit(client, small.model, small.other_data).id).status == "succeeded"


def test_a_folder_or_port_in_use_is_refused(service, tmp_path):
    with pytest.raises(InputError, match="Another service"), launch(service.data, 0):
        pass
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(InputError, match="--port"),
        launch(tmp_path, taken.getsockname()[1]),
    ):
        pass


def test_with_no_redis_and_no_conda_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(QuantryError, match=r"apt install redis-server.*brew install redis"):
        find_redis()


def test_a_role_names_the_variable_that_it_lacks(monkeypatch, tmp_path):
    def complaint(*arguments):
        done = subprocess.run([*QUANTRY, *arguments], capture_output=True, text=True, timeout=60)
        assert done.returncode == 2
        return done.stderr

    assert "QUANTRY_REDIS_URL" in complaint("worker")
    monkeypatch.setenv("QUANTRY_REDIS_URL", f"unix://{tmp_path}/no.sock")
    monkeypatch.setenv("QUANTRY_STORAGE_URL", str(tmp_path))
    assert "QUANTRY_API_KEY" in complaint("api", "--host", "not-loopback.invalid")
