"""Real servers for the tests: a Redis, and the whole service as `quantry serve` runs it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

ROOT = Path(__file__).parent.parent
QUANTRY = [sys.executable, "-m", "quantry"]
# Root may read and write anything, unless it gives its privileges up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []

# Below the ports that the kernel hands out, and apart from those of another run of the tests.
_PORTS = iter(range(10_000 + os.getpid() % 70 * 300, 32_000))


def until(condition, seconds=60):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    """One that no connection will take by chance, so that a server can restart on it."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def engines(processes):
    """Those that run a job's engine now: the children of a fork server."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if all(
                "quantry_workers.fork_server" in one.cmdline()
                for one in (process, process.parent())
            ):
                found.append(process)
    return found


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    data: Path

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def find(self, word):
        """The live processes whose command has the word, parents first."""
        found = []
        for process in self.descendants():
            with suppress(psutil.Error):
                if word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def stores(self):
        """The variables with which another role joins it."""
        (redis,) = self.find("redis-server") or self.find("valkey-server")
        path = next(one.laddr for one in redis.net_connections("unix") if one.laddr)
        return {
            "QUANTRY_REDIS_URL": f"unix://{quote(path)}",
            "QUANTRY_STORAGE_URL": str(self.data / "storage"),
            "QUANTRY_CACHE_DIR": str(self.data / "cache"),
        }

    def engine(self):
        return until(lambda: engines(self.descendants()))[0]


@contextmanager
def running(command, variables=None, **options):
    with subprocess.Popen(command, env=os.environ | (variables or {}), **options) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            try:
                process.wait(30)
            finally:
                process.kill()


@contextmanager
def serving(data, command=QUANTRY, cwd=None, **variables):
    command = [*command, "serve", "--port", "0", "--data", data]
    variables = {"QUANTRY_CACHE_DIR": str(data / "cache")} | variables
    with running(command, variables, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        line = process.stdout.readline()
        assert "serving at" in line
        yield Served(process, line.split()[-1], data)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """Its worker leaves OpenVINO's jobs, so that a test can bring a worker for them."""
    with serving(tmp_path_factory.mktemp("state"), QUANTRY_DEVICES="cpu") as served:
        yield served


@pytest.fixture
def client(service):
    from quantry import Client

    with Client(service.url) as client:
        yield client


@pytest.fixture(scope="session")
def redis_url():
    from quantry.cli.redis_server import find_redis, redis_command

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        path = Path(folder, "redis.sock")
        with running(redis_command(find_redis(), path.parent, path)):
            until(path.exists)
            yield f"unix://{path}"


@pytest.fixture
def store_settings(redis_url, tmp_path):
    from quantry.hosting.settings import Settings

    return Settings(
        redis_url=redis_url, storage_url=str(tmp_path / "storage"), cache_dir=tmp_path / "cache"
    )


@pytest.fixture
def store(store_settings):
    """Empty stores, which no worker watches."""
    from quantry.store import Store

    store = Store(store_settings)
    store.redis.flushall()
    return store


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    from tests.small_models import write_all

    return write_all(tmp_path_factory.mktemp("small"))
