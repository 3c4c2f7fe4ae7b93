"""Reading a job's request, so that no body, however large or faulty, holds up other calls."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fastapi import Request
from pydantic import TypeAdapter, ValidationError

from quantry.errors import InputError
from quantry.schemas.job import JobRequest
from quantry.schemas.problem import explain
from quantry.schemas.recipe_limits import MOST_RULES
from quantry_service.bodies import chunks
from quantry_service.problems import Refusal

# A judgement, not tuned: a recipe may have a rule for each layer of a large model.
MOST_REQUEST_BYTES = 8 << 20
# A rule with every field is an object, seven keys and seven values. The rest is for other fields.
MOST_REQUEST_TOKENS = 20 * MOST_RULES
REQUEST: TypeAdapter[JobRequest] = TypeAdapter(JobRequest)
Body = TypeVar("Body")

# A string, the start of a list or an object, or any other value. A string need not be closed, or
# each quotation mark in a broken one would start another search to the end.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s"\[\]{},:]++', re.DOTALL)
# Large bodies take turns, which bounds their memory and keeps small ones from waiting behind them.
_LARGE_BYTES = 64 << 10
_LARGE_BODIES = ThreadPoolExecutor(1)
# A judgement: room for every fault that is named, though an unknown key may be of any length.
_LONGEST_DETAIL = 4000


def body_of(schema: str) -> dict[str, Any]:
    """Describe to OpenAPI a JSON body that is read here."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}
    return {"requestBody": {"required": True, "content": content}}


async def read_request(request: Request) -> JobRequest:
    """Read the request for a job."""
    return await read_body(request, REQUEST)


async def read_body(request: Request, kind: TypeAdapter[Body]) -> Body:
    """Read a JSON body, and validate it off the event loop.

    FastAPI would read a declared body before authentication, and with no limit.
    """
    body = b"".join([chunk async for chunk in chunks(request, MOST_REQUEST_BYTES)])
    threads = _LARGE_BODIES if len(body) > _LARGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, _validate, body, kind)


def _validate(body: bytes, kind: TypeAdapter[Body]) -> Body:
    # Counted first, because the parser keeps the interpreter's lock, so a thread alone is no help.
    if any(number >= MOST_REQUEST_TOKENS for number, _ in enumerate(_TOKEN.finditer(body))):
        message = (
            f"The request has more than {MOST_REQUEST_TOKENS:,} keys and values, the limit. "
            f"A recipe takes up to {MOST_RULES:,} `rules`, and a glob such as `/encoder/*` can "
            "stand for many names."
        )
        raise Refusal(413, "too_large", message)
    try:
        return kind.validate_json(body.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
    # In a job's request, a fault's path starts with the kind of job, which is not a field.
    start = int(kind is REQUEST)
    detail = explain({**fault, "loc": fault["loc"][start:]} for fault in faults)
    raise InputError("invalid_request", detail[:_LONGEST_DETAIL])
