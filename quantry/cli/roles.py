"""The commands `serve`, `api`, `worker` and `agent`, which run the service or one role of it."""

import os
import signal
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Option

from quantry.catalog.devices import DEVICES
from quantry.cli.terminal import say
from quantry.errors import InputError
from quantry.schemas.devices import parse_devices

DATA_FOLDER = Path("quantry-data")


def serve(
    port: Annotated[
        int, Option(envvar="QUANTRY_PORT", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    data: Annotated[Path, Option(help="The folder that keeps the state.")] = DATA_FOLDER,
) -> None:
    """Run Redis, the API and a worker on loopback, until Ctrl-C."""
    from quantry.cli.launcher import launch

    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    # A shell starts background commands with SIGINT ignored, and `kill -INT` should still work.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with launch(data, port) as service:
            print(f"Quantry is serving at {service.url}", flush=True)
            say(f"Its state is in {data.resolve()}. Ctrl-C stops it.")
            service.supervise()
    except KeyboardInterrupt:
        say("Stopped.")


def api(
    host: Annotated[
        str, Option(envvar="QUANTRY_HOST", help="Beyond loopback it needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(envvar="QUANTRY_PORT", min=1, max=65535)] = 8000,
) -> None:
    """Run the API alone, set up by QUANTRY_* variables."""
    _become("api", QUANTRY_HOST=host, QUANTRY_PORT=str(port))


def worker(
    devices: Annotated[
        list[str] | None,
        Option(
            "--device",
            envvar="QUANTRY_DEVICES",
            help=f"One to offer, of {', '.join(DEVICES)}; may be repeated. "
            "By default all that need no GPU and are installed.",
        ),
    ] = None,
) -> None:
    """Run a worker alone, set up by QUANTRY_* variables."""
    _become("worker", QUANTRY_DEVICES=",".join(parse_devices(devices or (), agents=False)))


def agent(
    url: Annotated[str, Option(envvar="QUANTRY_URL", help="The service to call.")],
    name: Annotated[str, Option(help="Jobs ask for this machine as the device agent:NAME.")],
) -> None:
    """Offer this machine to a service as a device, until Ctrl-C. It reads QUANTRY_API_KEY."""
    from quantry.agent.link import Refused
    from quantry.agent.serving import serve

    try:
        serve(url, name)
    except Refused as refusal:
        raise InputError(refusal.code, str(refusal)) from refusal
    except KeyboardInterrupt:
        say("Stopped.")


def _become(role: str, **variables: str) -> NoReturn:
    from quantry.cli.launcher import ROLES
    from quantry.hosting.lifetime import fork_under_init
    from quantry.hosting.settings import load_settings

    os.environ.update(variables)
    load_settings()
    if os.getpid() == 1:
        fork_under_init()
    command = ROLES[role]
    os.execv(command[0], command)
