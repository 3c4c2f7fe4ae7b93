"""What the OpenAPI description needs beyond what FastAPI derives."""

import json
import re
from functools import cache
from typing import Any

from fastapi import FastAPI

from quantry.schemas.agent import Announcement
from quantry.schemas.inspection import InspectionRequest
from quantry.schemas.job import JobEvent
from quantry.schemas.problem import Problem
from quantry_service.hub import HubListing
from quantry_service.job_requests import REQUEST
from quantry_service.spec_examples import BY_SCHEMA, REQUESTS

_KEY = {"type": "http", "scheme": "bearer", "description": "Needed once the service has a key."}


def amend_spec(app: FastAPI) -> None:
    """Make an application's OpenAPI description include all request bodies, keys and examples."""
    generate = app.openapi

    @cache
    def amended() -> dict[str, Any]:
        # Generators make class names of these, and pydantic's are `Page_Job_` and `Page[Job]`.
        spec: dict[str, Any] = json.loads(
            re.sub(r"\bPage[_\[]([A-Za-z]+)[_\]]", r"\1Page", json.dumps(generate()))
        )
        _add_own_bodies(spec)
        _add_keys(spec)
        _add_examples(spec)
        return spec

    app.openapi = amended  # type: ignore[method-assign]


def _add_own_bodies(spec: dict[str, Any]) -> None:
    """Add the schemas of the bodies that FastAPI does not read or write itself."""
    request = REQUEST.json_schema(ref_template="#/components/schemas/{model}")
    added = request.pop("$defs") | {"JobRequest": request}
    for body in (Announcement, InspectionRequest, HubListing):
        schema = body.model_json_schema(ref_template="#/components/schemas/{model}")
        added |= schema.pop("$defs", {}) | {body.__name__: schema}
    added |= {model.__name__: model.model_json_schema() for model in (JobEvent, Problem)}
    spec["components"]["schemas"] = added | spec["components"]["schemas"]


def _add_keys(spec: dict[str, Any]) -> None:
    spec["components"]["securitySchemes"] = {"key": _KEY}
    for path, operations in spec["paths"].items():
        if path.startswith("/v1/"):
            for operation in operations.values():
                operation["security"] = [{"key": []}]


def _add_examples(spec: dict[str, Any]) -> None:
    for name, example in BY_SCHEMA.items():
        spec["components"]["schemas"][name]["examples"] = [example]
    body = spec["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]
    body["examples"] = {
        re.sub(r"\W+", "-", summary): {"summary": summary, "value": request}
        for summary, request in REQUESTS.items()
    }
