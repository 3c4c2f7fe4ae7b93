"""Redis, the API and a worker as supervised children: what `quantry serve` runs."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NoReturn
from urllib.parse import quote

import httpx
from redis import Redis, RedisError

from quantry.cli.redis_server import find_redis, redis_command
from quantry.cli.terminal import say
from quantry.errors import InputError, QuantryError
from quantry.hosting.lifetime import die_with_parent, hide_environment
from quantry.hosting.settings import load_settings
from quantry.store.records import CONNECTION_OPTIONS
from quantry.store.workers import Workers

# With -P, a file in the working directory cannot shadow a module that a role imports.
ROLES = {
    "api": [sys.executable, "-P", "-m", "quantry_service.api"],
    "worker": [sys.executable, "-P", "-m", "quantry_workers.worker"],
}

_HOST = "127.0.0.1"
# A Unix socket's path holds 108 bytes on Linux and 104 on macOS.
_LONGEST_SOCKET_PATH = 100
# Judgements, not tuned: a busy machine has time to start and to stop a role, and a role that keeps
# failing is not restarted in a tight loop.
_START_SECONDS = 120
_STOP_SECONDS = 8
_STEADY_SECONDS = 5
_POLL_SECONDS = 0.1


@dataclass
class Child:
    """A process in a session of its own, so that Ctrl-C reaches only the launcher."""

    name: str
    command: list[str]
    variables: dict[str, str]
    scratch: Path
    lock: int
    log: IO[bytes] | None = None
    """Where its standard error goes, if not to the launcher's own."""
    process: "subprocess.Popen[bytes]" = field(init=False)
    started: float = field(init=False)

    def start(self) -> None:
        # Its temporary files have a folder of their own, so that a killed one's can be cleared.
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            self.command,
            env=os.environ | self.variables | {"TMPDIR": str(self.scratch)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # they log to standard error
            stderr=self.log,
            pass_fds=[self.lock],
            start_new_session=True,
            preexec_fn=die_with_parent,
        )

    def revive(self) -> None:
        """Start the process again if it died, though not so often that a failing one spins."""
        if self.process.poll() is not None and time.monotonic() > self.started + _STEADY_SECONDS:
            say(f"Restarting {self.name}, which ended with status {self.process.returncode}.")
            self._kill_group()
            self.start()

    def stop(self, seconds: float) -> None:
        try:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
        finally:
            self._kill_group()
            self.process.wait()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)


@dataclass(frozen=True)
class Service:
    """A running service: its address, and its child processes."""

    url: str
    children: list[Child]

    def supervise(self) -> NoReturn:
        while True:
            time.sleep(_POLL_SECONDS)
            for child in self.children:
                child.revive()


@contextmanager
def launch(data: Path, port: int, log: IO[bytes] | None = None) -> Iterator[Service]:
    """Start a service, yield it once it is ready for requests, and stop it on the way out."""
    hide_environment()
    data = data.resolve()
    children: list[Child] = []
    with ExitStack() as stack:
        lock = stack.enter_context(_locked(data))
        port = _free_port(port)
        own_redis = not os.environ.get("QUANTRY_REDIS_URL")
        socket_path = stack.enter_context(_socket_path(data))
        variables = {
            "QUANTRY_HOST": _HOST,
            "QUANTRY_PORT": str(port),
            "QUANTRY_REDIS_URL": os.environ.get("QUANTRY_REDIS_URL") or _socket_url(socket_path),
            "QUANTRY_STORAGE_URL": os.environ.get("QUANTRY_STORAGE_URL") or str(data / "storage"),
            # Whoever presses Ctrl-C wants it to stop now.
            "QUANTRY_DRAIN_SECONDS": os.environ.get("QUANTRY_DRAIN_SECONDS") or "0",
        }
        settings = load_settings(
            redis_url=variables["QUANTRY_REDIS_URL"],
            storage_url=variables["QUANTRY_STORAGE_URL"],
            drain_seconds=variables["QUANTRY_DRAIN_SECONDS"],
        )

        def start(name: str, command: list[str]) -> None:
            child = Child(name, command, variables, data / "tmp" / name, lock, log)
            child.start()
            stack.callback(child.stop, settings.drain_seconds + _STOP_SECONDS)
            children.append(child)

        if own_redis:
            (data / "redis").mkdir(exist_ok=True)
            start("redis", redis_command(find_redis(), data / "redis", socket_path))
            _await(lambda: _redis_answers(settings.redis_url), children, data)
        elif not _redis_answers(settings.redis_url):
            raise QuantryError("redis_unavailable", "No Redis answers at QUANTRY_REDIS_URL.")
        # The API comes last, so that whoever finds it ready also finds a worker.
        with Redis.from_url(settings.redis_url, **CONNECTION_OPTIONS) as redis:
            workers = Workers(redis, settings.lease_seconds)
            earlier = workers.alive()
            start("worker", ROLES["worker"])
            _await(lambda: any(new not in earlier for new in workers.alive()), children, data)
        start("api", ROLES["api"])
        url = f"http://{_HOST}:{port}"
        with httpx.Client(base_url=url, trust_env=False) as api:
            _await(lambda: _is_ready(api), children, data)
        yield Service(url, children)


@contextmanager
def redis_of(data: Path) -> Iterator[str]:
    """Yield the URL of a data folder's Redis, which is started meanwhile if it is not running."""
    data = data.resolve()
    if _redis_answers(url := _socket_url((data / "redis.sock").resolve())):
        yield url
        return
    with _locked(data) as lock, _socket_path(data) as path:
        command = redis_command(find_redis(), data / "redis", path)
        redis = Child("redis", command, {}, data / "tmp" / "redis", lock)
        redis.start()
        try:
            _await(lambda: _redis_answers(_socket_url(path)), [redis], data)
            yield _socket_url(path)
        finally:
            redis.stop(_STOP_SECONDS)


@contextmanager
def _locked(data: Path) -> Iterator[int]:
    """Lock a data folder.

    The children inherit the lock, so it lasts while anything writes there.
    """
    try:
        data.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = (data / "lock").open("w")
    except OSError as error:
        message = f"Cannot keep state in {data}: {error.strerror}. Choose another with --data."
        raise InputError("bad_data_folder", message) from error
    with file:
        # The children of a launcher that was just killed take a moment to go.
        for _ in range(10):
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_POLL_SECONDS)
        else:
            message = f"Another service is using {data}. Stop it, or choose another with --data."
            raise InputError("data_folder_in_use", message)
        yield file.fileno()


@contextmanager
def _socket_path(data: Path) -> Iterator[Path]:
    """Yield a path for Redis's socket: in the data folder or, if too long, linked from there."""
    own = data / "redis.sock"
    own.unlink(missing_ok=True)
    if len(os.fsencode(own)) <= _LONGEST_SOCKET_PATH:
        yield own
        return
    with tempfile.TemporaryDirectory(prefix="quantry-", dir="/tmp") as folder:
        own.symlink_to(Path(folder, own.name))
        try:
            yield own.readlink()
        finally:
            own.unlink()


def _socket_url(path: Path) -> str:
    return f"unix://{quote(str(path))}"


def _free_port(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        message = f"Cannot listen on port {port}: {reason}. Choose another with --port."
        raise InputError("port_unavailable", message) from error


def _await(ready: Callable[[], bool], children: list[Child], data: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not ready():
        for child in children:
            if child.process.poll() is not None:
                log = data / "redis" / "redis.log" if child.name == "redis" else "the lines above"
                raise QuantryError("start_failed", f"{child.name} did not start. See {log}.")
        if time.monotonic() > deadline:
            raise QuantryError("start_failed", f"Not ready after {_START_SECONDS} s.")
        time.sleep(_POLL_SECONDS)


def _redis_answers(url: str) -> bool:
    with suppress(RedisError), Redis.from_url(url) as redis:
        return bool(redis.ping())
    return False


def _is_ready(api: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return api.get("/readyz").is_success
    return False
