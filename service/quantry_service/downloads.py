"""Streaming a stored file out, whole or from where an earlier download broke off (RFC 9110)."""

import re
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Header
from fastapi.responses import StreamingResponse

from quantry.schemas.job import Artifact
from quantry.schemas.upload import Upload
from quantry.store.blobs import Blobs
from quantry_service.bodies import BINARY, OCTETS
from quantry_service.problems import Refusal

_CONTENT = {OCTETS: {"schema": BINARY}}
FILE_RESPONSE: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {
        200: {"description": "The file.", "content": _CONTENT},
        206: {"description": "The part of the file that `Range` asks for.", "content": _CONTENT},
    },
}
_ONE_RANGE = re.compile("bytes=([0-9]{0,20})-([0-9]{0,20})", re.IGNORECASE)


@dataclass(frozen=True)
class RangeRequest:
    """The headers by which a client asks for part of a file."""

    range: Annotated[
        str | None, Header(description="One range, such as `bytes=1000-` to resume a download.")
    ] = None
    if_range: Annotated[
        str | None, Header(description="`Range` counts only if this is the file's `ETag`.")
    ] = None


Wanted = Annotated[RangeRequest, Depends()]


def part_of(size: int, header: str) -> range | None:
    """Return the bytes that a `Range` header asks for, or None for one that is to be ignored."""
    match = _ONE_RANGE.fullmatch(header)
    first, last = match.groups() if match else ("", "")
    if not first:
        return range(max(0, size - int(last)), size) if last else None
    if last and int(last) < int(first):
        return None
    return range(min(int(first), size), min(int(last) + 1, size) if last else size)


async def send_blob(
    blobs: Blobs, key: str, file: Upload | Artifact, wanted: RangeRequest
) -> StreamingResponse:
    """Answer a request with a stored file or a part of it, as a download of the file's name."""
    name, size, tag = file.name, file.size, f'"{file.sha256}"'
    part = part_of(size, wanted.range or "") if wanted.if_range in (None, tag) else None
    if part is not None and not part:
        message = f"The file has {size:,} bytes, and `Range` asks for none of them."
        raise Refusal(416, "bad_range", message, {"Content-Range": f"bytes */{size}"})
    encoded = quote(name, safe="")
    filename = f'filename="{name}"' if encoded == name else f"filename*=UTF-8''{encoded}"
    headers = {
        "Accept-Ranges": "bytes",
        "Content-Length": str(len(part) if part else size),
        "Content-Disposition": f"attachment; {filename}",
        "ETag": tag,
        "X-Content-Type-Options": "nosniff",
    }
    if part:
        headers["Content-Range"] = f"bytes {part[0]}-{part[-1]}/{size}"
    media_type = "application/zip" if name.endswith(".zip") else OCTETS
    chunks = await blobs.stream(key, part)
    return StreamingResponse(chunks, 206 if part else 200, headers, media_type)
