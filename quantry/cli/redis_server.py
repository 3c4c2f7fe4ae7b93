"""Finding a real Redis server to run, and installing one where conda can."""

import fcntl
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from quantry.cli.terminal import say
from quantry.errors import QuantryError
from quantry.hosting.user_cache import user_cache

# The first release with ZINTER, which lists of uploads use.
_OLDEST = (6, 2)
_HOW_TO_INSTALL = (
    "Install Redis 6.2 or newer with `apt install redis-server` or `brew install redis`, "
    "or set QUANTRY_REDIS_URL to one that is running."
)


def find_redis() -> str:
    """Return the path of a Redis server that is recent enough, installing one if need be."""
    for name in ("redis-server", "valkey-server"):
        if (program := shutil.which(name)) and _is_recent(program):
            return program
    cache = user_cache()
    cache.mkdir(parents=True, exist_ok=True)
    program = str(cache / "redis" / "bin" / "redis-server")
    with (cache / "redis.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_recent(program):
            _install(cache / "redis")
    return program


def redis_command(program: str, folder: Path, socket: Path) -> list[str]:
    """Return the command for a server on a private socket that loses no write to `kill -9`."""
    return [
        *(program, "--port", "0", "--unixsocket", str(socket), "--unixsocketperm", "600"),
        *("--dir", str(folder), "--appendonly", "yes", "--appendfsync", "always", "--save", ""),
        *("--maxmemory-policy", "noeviction", "--loglevel", "warning"),
        *("--logfile", str(folder / "redis.log")),
    ]


def _is_recent(program: str) -> bool:
    with suppress(OSError):
        banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if version := re.search(r"v=(\d+)\.(\d+)", banner):
            return (int(version[1]), int(version[2])) >= _OLDEST
    return False


def _install(prefix: Path) -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        raise QuantryError("redis_missing", f"There is no Redis server here. {_HOW_TO_INSTALL}")
    say(f"Installing conda-forge's redis-server into {prefix}, once.")
    shutil.rmtree(prefix, ignore_errors=True)
    channel = ("--override-channels", "--channel", "conda-forge")
    command = [conda, "create", "--yes", "--quiet", "--prefix", str(prefix), *channel]
    if subprocess.run([*command, "redis-server>=6.2"], stdout=subprocess.DEVNULL).returncode:
        raise QuantryError("redis_missing", f"{conda} could not install Redis. {_HOW_TO_INSTALL}")


if __name__ == "__main__":  # for ./run
    try:
        find_redis()
    except QuantryError as error:
        sys.exit(error.message)
