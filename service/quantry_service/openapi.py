"""Prints the OpenAPI description: `python -m quantry_service.openapi > openapi/openapi.json`."""

import json

from quantry.hosting.settings import Settings
from quantry_service.app import create_app


def render() -> str:
    """Return the OpenAPI description as JSON text."""
    # The stores are opened when an app starts, and describing one does not start it.
    return json.dumps(create_app(Settings.model_construct()).openapi(), indent=1, sort_keys=True)


if __name__ == "__main__":
    print(render())
