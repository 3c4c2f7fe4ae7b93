"""Names, shapes and causes as error messages show them."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice

# These keep a message to a few lines, whatever the file holds.
_NAMES_SHOWN = 12
_NAME_LENGTH = 120
_CAUSE_LENGTH = 300


def quoted(name: str) -> str:
    """A name in quotes, cut short if it is very long."""
    return repr(name[:_NAME_LENGTH])


def brief(cause: object) -> str:
    """A library's complaint on one short line: it may quote any amount of the file."""
    return " ".join(str(cause)[:_CAUSE_LENGTH].split()).encode(errors="replace").decode()


def listed(names: Iterable[str]) -> str:
    """Quoted names, cut short where there are many."""
    rest = iter(names)
    shown = ", ".join(map(quoted, islice(rest, _NAMES_SHOWN)))
    more = sum(1 for _ in rest)
    return f"{shown} and {more:,} more" if more else shown or "nothing"


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    """A shape such as `[batch, 3, ?, ?]`."""
    if shape is None:
        return "any shape"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def recipe_fields(**fields: object) -> str:
    """Fields of a recipe as whole JSON between backticks, ready to be pasted."""
    return "`" + json.dumps(fields).replace("`", "\\u0060") + "`"
