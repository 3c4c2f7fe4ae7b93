"""The agent's life: staying listed, and answering calls until it is stopped or refused."""

from __future__ import annotations

import os
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from http.client import HTTPException

from .answering import Answerer
from .link import Link, Refused
from .runtime import StockSession, hardware

# Judgements: an agent is heard several times before it counts as gone, and notices soon that its
# service is back.
_BEAT_SECONDS = _RETRY_SECONDS = 2


def serve(url: str, name: str) -> None:
    """Answer calls for ever. Raises `Refused` if the service will not have this agent."""
    if not url.strip().startswith(("http://", "https://")):
        raise Refused("invalid_url", f"{url!r} is not a URL such as http://127.0.0.1:8000.")
    link, own = Link(url, name, os.environ.get("QUANTRY_API_KEY", "").strip()), hardware()
    answerer, announce = Answerer(StockSession, own), partial(link.announce, own, os.cpu_count())

    def beat() -> None:
        while True:
            time.sleep(_BEAT_SECONDS)
            with suppress(OSError, HTTPException, Refused):  # the calls meet the same, and say so
                announce(first=False)

    listed = away = False
    while True:
        try:
            if not listed:
                announce(first=True)
                listed = True
                threading.Thread(target=beat, daemon=True).start()
                _say(f"This is device agent:{name}, with ONNX Runtime {own['version']}.")
            _take_call(link, answerer)
            if away:
                _say("The service answers again.")
            away = False
        except (OSError, HTTPException) as error:
            if not away:
                _say(f"Trying again every {_RETRY_SECONDS} s after this: {error}")
            away = True
            time.sleep(_RETRY_SECONDS)


def _take_call(link: Link, answerer: Answerer) -> None:
    answerer.forget_idle_jobs()
    try:
        if found := link.next_call():
            call, content = found
            job = call.partition(".")[0]
            link.answer(call, answerer.answer(job, content, partial(link.file, call)))
    except Refused as refusal:
        if refusal.code not in ("call_gone", "file_missing", "too_large"):
            raise
        _say(str(refusal))


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
