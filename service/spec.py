"""The OpenAPI description. `python -m service.spec > openapi/openapi.json` renews the saved one."""

import json
from functools import cache
from typing import Any

from fastapi import FastAPI

from quantry.schemas.job import JobEvent
from quantry.schemas.problem import Problem
from quantry.settings import Settings
from service.jobs import REQUEST

_KEY = {"type": "http", "scheme": "bearer", "description": "Needed once the service has a key."}


def amend_spec(app: FastAPI) -> None:
    """Add the bodies that FastAPI does not read or write itself, and the gate's keys."""
    generate = app.openapi

    @cache
    def amended() -> dict[str, Any]:
        spec = generate()
        request = REQUEST.json_schema(ref_template="#/components/schemas/{model}")
        added = request.pop("$defs") | {"JobRequest": request}
        added |= {model.__name__: model.model_json_schema() for model in (JobEvent, Problem)}
        spec["components"]["schemas"] = added | spec["components"]["schemas"]
        spec["components"]["securitySchemes"] = {"key": _KEY}
        for path, operations in spec["paths"].items():
            for operation in operations.values() if path.startswith("/v1/") else ():
                operation["security"] = [{"key": []}]
        return spec

    app.openapi = amended  # type: ignore[method-assign]


def render() -> str:
    from service.app import create_app

    # The stores are opened when an app starts, and describing one does not start it.
    return json.dumps(create_app(Settings.model_construct()).openapi(), indent=1, sort_keys=True)


if __name__ == "__main__":
    print(render())
