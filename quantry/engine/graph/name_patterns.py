"""Matching the names in a recipe against those in a model."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from quantry.errors import InputError

_SUGGESTIONS = 5  # As many names as read well in one message.


def matching(pattern: str, names: Iterable[str], what: str) -> list[str]:
    """The names that equal `pattern` or fit it as a shell glob, in their order.

    `what` is a singular noun for the message, such as "input" or "node".
    """
    known = list(dict.fromkeys(names))
    # A name may hold `[` or `*` itself, so it need not fit its own spelling as a glob.
    found = [name for name in known if name == pattern or fnmatchcase(name, pattern)]
    if found:
        return found
    near = get_close_matches(pattern, known, n=_SUGGESTIONS, cutoff=0)
    hint = f"The nearest: {', '.join(map(repr, near))}." if near else "The model has none."
    raise InputError("no_match", f"No {what} matches {pattern!r}. {hint}")


def literally(name: str) -> str:
    """Make a pattern that matches this name and no other."""
    return re.sub(r"[*?\[]", r"[\g<0>]", name)
