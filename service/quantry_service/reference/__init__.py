"""`/docs`: the OpenAPI description as one page, which loads nothing and runs no script."""

import base64
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from importlib.resources import files
from typing import Any

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

_STYLE = (files(__package__) / "page.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; "
    "img-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}
_BOUNDS = {
    "minimum": "at least {:,}",
    "exclusiveMinimum": "above {:,}",
    "maximum": "at most {:,}",
    "exclusiveMaximum": "below {:,}",
    "maxItems": "up to {:,} items",
    "maxProperties": "up to {:,} entries",
    "maxLength": "up to {:,} characters",
}

router = APIRouter(include_in_schema=False)


@router.api_route("/docs", methods=["GET", "HEAD"])
def show_reference(request: Request) -> HTMLResponse:
    return HTMLResponse(_page(request.app), headers=_HEADERS)


@cache
def _page(app: FastAPI) -> str:
    spec = app.openapi()
    groups: dict[str, list[dict[str, Any]]] = {}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            call = operation | {"method": method.upper(), "path": path}
            groups.setdefault(operation["tags"][0], []).append(call)
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    templates.filters |= {"prose": _prose, "type": _type, "json": _json, "status": _status}
    return templates.get_template("page.html").render(
        spec=spec, groups=groups, style=Markup(_STYLE)
    )


def _prose(text: str) -> Markup:
    """Set a description's `quoted names` as code, and escape the rest."""
    parts = enumerate(text.split("`"))
    return Markup().join(
        Markup("<code>{}</code>").format(one) if at % 2 else one for at, one in parts
    )


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _status(code: str) -> str:
    return f"{code} {HTTPStatus(int(code)).phrase}" if code.isdecimal() else code


def _type(schema: Mapping[str, Any] | bool) -> Markup:
    """Put a JSON Schema into words, with a link to each named schema."""
    if isinstance(schema, bool):
        return Markup("any value")
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return Markup(" or ").join(map(_type, choices))
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return Markup(", ").join(Markup("<code>{}</code>").format(_json(one)) for one in values)
    if "prefixItems" in schema:
        words = Markup("[{}]").format(Markup(", ").join(map(_type, schema["prefixItems"])))
    elif "items" in schema:
        words = "list of " + _type(schema["items"])
    elif schema.get("additionalProperties"):
        words = "object of " + _type(schema["additionalProperties"])
    elif "properties" in schema:
        fields = (f"{name}: " + _type(one) for name, one in schema["properties"].items())
        words = Markup("fields {}").format(Markup(", ").join(fields))
    else:
        words = Markup.escape(schema.get("format") or schema.get("type", "any value"))
    bounds = [
        text.format(schema[key]).removesuffix(".0")
        for key, text in _BOUNDS.items()
        if key in schema
    ]
    return words + (f" ({', '.join(bounds)})" if bounds else "")
