"""Which addresses a webhook may be sent to. Deciding connects to nothing, and resolves no name."""

from collections.abc import Sequence
from urllib.parse import unquote

import httpx


def parse_url(text: str) -> httpx.URL:
    """Parse a webhook's address, or raise a ValueError that says what is wrong with it.

    This uses the parser that will send to it, so that the two cannot disagree on the host.
    """
    try:
        url = httpx.URL(str(httpx.URL(text)))  # it drops a default port only in lower case
    except httpx.InvalidURL as error:
        raise ValueError(f"it is not a URL ({error})") from error
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ValueError("it must start with http:// or https://, and a host")
    if url.userinfo:
        raise ValueError("it must have no user name or password")
    # A receiver may decode these into another path than the one that was allowed.
    path = unquote(url.path)
    if "\\" in path or any(part.startswith("..") for part in path.split("/")):
        raise ValueError("its path must have no `..` and no backslash")
    return url


def is_allowed(url: httpx.URL, allowed: Sequence[str]) -> bool:
    """Return whether an address has the scheme, host and port of an allowed one, under its path."""
    return any(
        (url.scheme, url.raw_host, url.port) == (base.scheme, base.raw_host, base.port)
        and f"{url.path}/".startswith(f"{base.path.rstrip('/')}/")
        for base in map(parse_url, allowed)
    )
