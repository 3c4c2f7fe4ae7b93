"""Reading a job's request, so that no body, however large or faulty, holds up other calls."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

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

# A string, the start of a list or an object, or any other value. A string need not be closed, or
# each quotation mark in a broken one would start another search to the end.
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[{]|[^\s"\[\]{},:]++', re.DOTALL)
# Large bodies take turns, which bounds their memory and keeps small ones from waiting behind them.
_LARGE_BYTES = 64 << 10
_LARGE_BODIES = ThreadPoolExecutor(1)
# A judgement: room for every fault that is named, though an unknown key may be of any length.
_LONGEST_DETAIL = 4000


async def read_request(request: Request) -> JobRequest:
    """Read a job's request, and validate it off the event loop.

    FastAPI would read a declared body before authentication, and with no limit.
    """
    body = b"".join([chunk async for chunk in chunks(request, MOST_REQUEST_BYTES)])
    threads = _LARGE_BODIES if len(body) > _LARGE_BYTES else None
    return await asyncio.get_running_loop().run_in_executor(threads, _validate, body)


def _validate(body: bytes) -> JobRequest:
    # Counted first, because the parser keeps the interpreter's lock, so a thread alone is no help.
    if any(number >= MOST_REQUEST_TOKENS for number, _ in enumerate(_TOKEN.finditer(body))):
        message = (
            f"The request has more than {MOST_REQUEST_TOKENS:,} keys and values, the limit. "
            f"A recipe takes up to {MOST_RULES:,} `rules`, and a glob such as `/encoder/*` can "
            "stand for many names."
        )
        raise Refusal(413, "too_large", message)
    try:
        return REQUEST.validate_json(body.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        faults = error.errors(include_url=False, include_context=False, include_input=False)
    # A fault's path starts with the request's kind, which is not a field.
    detail = explain({**fault, "loc": fault["loc"][1:]} for fault in faults)
    raise InputError("invalid_request", detail[:_LONGEST_DETAIL])
