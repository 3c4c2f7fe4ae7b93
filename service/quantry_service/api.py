"""The entry point of the API's process, which `quantry api` becomes."""

from contextlib import suppress

import uvicorn

from quantry.cli.failures import exit_statuses
from quantry.hosting import logs
from quantry.hosting.lifetime import hide_environment
from quantry.hosting.settings import load_settings
from quantry.store.blobs import Blobs
from quantry_service.app import create_app
from quantry_service.auth import check_exposure

# How long open requests may hold up a stop. A judgement, not tuned: ordinary requests end within
# it, and long polls and event streams would not end at all.
_SHUTDOWN_SECONDS = 2


def main() -> None:
    hide_environment()
    settings = load_settings()
    check_exposure(settings)
    Blobs(settings.storage_url)  # so that a bad one gets a message, and not a traceback
    logs.configure(settings)
    uvicorn.run(
        create_app(settings),
        host=settings.host,
        port=settings.port,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


if __name__ == "__main__":
    with exit_statuses(), suppress(KeyboardInterrupt):
        main()
