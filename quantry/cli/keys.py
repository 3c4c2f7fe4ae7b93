"""`keys`: making and revoking API keys. It talks to Redis, so only an operator can use it."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.table import Table
from typer import Argument, Option, Typer

from quantry.cli.roles import DATA_FOLDER
from quantry.cli.terminal import plain_console, say
from quantry.errors import InputError, QuantryError
from quantry.reports.words import printable

if TYPE_CHECKING:
    from quantry.store.keys import Keys

app = Typer(no_args_is_help=True, help="Make, list and revoke API keys.")

_Data = Annotated[
    Path,
    Option(
        help="The data folder of a `quantry serve`, running or not. "
        "Not used if QUANTRY_REDIS_URL is set."
    ),
]


@app.command()
def create(
    project: Annotated[str, Option(help="The only one that the key sees.")] = "default",
    read_only: Annotated[bool, Option("--read-only", help="Allow only GET.")] = False,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="Allow only being the agent of this name.")
    ] = None,
    name: Annotated[str | None, Option(help="A label, such as who holds it.")] = None,
    data: _Data = DATA_FOLDER,
) -> None:
    """Print a new key, this once. From the first on, the service needs a key for every call."""
    with _keys(data) as keys:
        key, secret = keys.create(
            project, read_only=read_only, agent=agent, name=name and printable(name)
        )
    say(f"Made {key.id}, for project {key.project}. Only its hash is kept, so save it now:")
    print(secret)


@app.command("list")
def list_keys(
    as_json: Annotated[bool, Option("--json", help="Print the records as JSON.")] = False,
    data: _Data = DATA_FOLDER,
) -> None:
    """List the keys that were made here. QUANTRY_API_KEY is not one of them."""
    with _keys(data) as keys:
        found = keys.all()
    if as_json:
        print(json.dumps([key.model_dump(mode="json") for key in found], indent=2))
        return
    table = Table("Id", "Project", "Access", "Made", "Name", box=None, pad_edge=False)
    for key in found:
        access = f"agent:{key.agent}" if key.agent else "read" if key.read_only else "read, write"
        access = "revoked" if key.revoked_at else access
        table.add_row(key.id, key.project, access, f"{key.created_at:%Y-%m-%d}", key.name or "")
    plain_console().print(table if found else "There are no keys.")


@app.command()
def revoke(
    key: Annotated[str, Argument(help="Its id, or the key itself.")], data: _Data = DATA_FOLDER
) -> None:
    """Refuse a key from now on. Its project's jobs and files stay."""
    with _keys(data) as keys:
        revoked = keys.revoke(key.strip())
    say(f"Revoked {revoked.id}, of project {revoked.project}.")


@app.command()
def webhook_secret(
    project: Annotated[str, Option(help="The one whose webhooks it signs.")] = "default",
    rotate: Annotated[bool, Option("--rotate", help="Replace it with a new one first.")] = False,
    data: _Data = DATA_FOLDER,
) -> None:
    """Print the secret with which receivers verify one project's webhooks."""
    with _keys(data) as keys:
        print(keys.webhook_secret(project, rotate=rotate))


@contextmanager
def _keys(data: Path) -> Iterator["Keys"]:
    """Open the service's store of API keys, starting its Redis if it is not running."""
    from redis import Redis, RedisError

    from quantry.cli.launcher import redis_of
    from quantry.store.keys import Keys
    from quantry.store.records import CONNECTION_OPTIONS

    with ExitStack() as stack:
        # As in `quantry serve`, the variable wins over the folder.
        url = os.environ.get("QUANTRY_REDIS_URL") or stack.enter_context(redis_of(_existing(data)))
        try:
            redis = stack.enter_context(Redis.from_url(url, **CONNECTION_OPTIONS))
        except ValueError as error:
            raise InputError("invalid_settings", f"Check QUANTRY_REDIS_URL. {error}") from error
        try:
            yield Keys(redis)
        except RedisError as error:
            raise QuantryError("redis_unavailable", f"Redis does not answer: {error}") from error


def _existing(folder: Path) -> Path:
    """Refuse a folder that no service uses, since a key made there would lock nothing."""
    if not (folder / "redis").is_dir():
        message = (
            f"{folder} is not the data folder of a `quantry serve`. "
            "Name one with --data, or set QUANTRY_REDIS_URL."
        )
        raise InputError("bad_data_folder", message)
    return folder
