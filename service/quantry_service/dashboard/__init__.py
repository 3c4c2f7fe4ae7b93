"""The dashboard: static files at `/`, which call the public API like any other client."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles
from huggingface_hub.constants import ENDPOINT

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    # A report holds its samples' pictures and sounds itself.
    "img-src 'self' data:",
    "media-src data:",
    # The hub sends the browser on to its storage for large files.
    f"connect-src 'self' {ENDPOINT}/ https://*.hf.co",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser itself then refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Each file is checked by its ETag, so an upgrade never mixes old modules with new.
    "Cache-Control": "no-cache",
}

_files = StaticFiles(directory=Path(__file__).with_name("static"))

router = APIRouter(include_in_schema=False)


@router.api_route("/", methods=["GET", "HEAD"])
async def dashboard(request: Request) -> Response:
    return await dashboard_file("index.html", request)


@router.get("/dashboard/{path:path}")
async def dashboard_file(path: str, request: Request) -> Response:
    response = await _files.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
