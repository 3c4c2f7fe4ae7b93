"""Names and shapes as error messages show them."""

from collections.abc import Iterable, Sequence

_NAMES_SHOWN = 12
_NAME_LENGTH = 120


def listed(names: Iterable[str]) -> str:
    """Quoted names, cut short where there are many."""
    every = list(names)
    shown = ", ".join(repr(name[:_NAME_LENGTH]) for name in every[:_NAMES_SHOWN])
    more = len(every) - _NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown or "nothing"


def shape_text(shape: Sequence[int | str | None] | None) -> str:
    if shape is None:
        return "any shape"
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
