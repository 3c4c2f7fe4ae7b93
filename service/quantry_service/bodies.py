"""Streaming a request's body in, in bounded memory."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from quantry_service.problems import Refusal

OCTETS = "application/octet-stream"
BINARY = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}

FILE_REQUEST: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {OCTETS: {"schema": BINARY}, "multipart/form-data": {"schema": _FORM}},
    }
}


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """Yield a request's body, refusing it as soon as it declares or brings over `limit` bytes."""
    too_large = Refusal(413, "too_large", f"The body is over this call's limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise too_large
        yield chunk


async def receive_file(request: Request, path: Path, limit: int) -> str | None:
    """Write the raw body, or a form's field `file`, to `path`, and return the form's file name."""
    media_type, options = parse_options_header(request.headers.get("content-type"))
    with path.open("wb") as file:
        if media_type.lower() != b"multipart/form-data":
            async for chunk in chunks(request, limit):
                await run_in_threadpool(file.write, chunk)
            return None
        try:
            form = _FileField(options.get(b"boundary", b""), file)
            async for chunk in chunks(request, limit):
                await run_in_threadpool(form.parser.write, chunk)
        except FormParserError as error:
            raise _bad_form(f"cannot be read ({error})") from error
    if not form.complete:
        raise _bad_form("has no complete field `file`")
    return form.filename


class _FileField:
    """Copies one field of a multipart form to a file, and passes over the others."""

    def __init__(self, boundary: bytes, file: BinaryIO) -> None:
        self.filename: str | None = None
        self.complete = False
        self._file = file
        self._inside = False
        self._header = bytearray()
        self._value = bytearray()
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._read_header,
                "on_part_data": self._write,
                "on_part_end": self._leave,
            },
        )

    def _read_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            _, options = parse_options_header(bytes(self._value))
            self._inside = options.get(b"name") == b"file"
            if self._inside and self.complete:
                raise _bad_form("has the field `file` twice")
            if self._inside:
                self.filename = options.get(b"filename", b"").decode(errors="replace")
        self._header.clear()
        self._value.clear()

    def _write(self, data: bytes, start: int, end: int) -> None:
        if self._inside:
            self._file.write(data[start:end])

    def _leave(self) -> None:
        self.complete |= self._inside
        self._inside = False


def _bad_form(fault: str) -> Refusal:
    message = f"The form {fault}. Send one file, as `curl -F file=@PATH` or `--data-binary @PATH`."
    return Refusal(422, "invalid_form", message)
