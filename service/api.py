"""Runs the API: what `quantry api` becomes."""

import copy
from contextlib import suppress

import uvicorn

from quantry.settings import load_settings
from service.app import create_app

_SHUTDOWN_SECONDS = 2  # long polls and event streams would otherwise hold a stop up


def main() -> None:
    settings = load_settings()
    logging = copy.deepcopy(uvicorn.config.LOGGING_CONFIG)
    logging["loggers"]["service"] = {"handlers": ["default"], "level": "INFO"}
    with suppress(KeyboardInterrupt):
        uvicorn.run(
            create_app(settings),
            host=settings.host,
            port=settings.port,
            log_config=logging,
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )


if __name__ == "__main__":
    main()
