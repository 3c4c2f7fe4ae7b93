"""Arithmetic on sizes that are not known until the model runs."""

import math
from collections import Counter
from collections.abc import Iterable

Dim = int | str
"""A number, or a product of sizes such as `12*batch*length`, in one spelling and never negative."""
Dims = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    """Multiply sizes, of which any may be symbolic."""
    return _join(*_split(dims))


def quotient(dividend: Dim, divisor: Dim) -> Dim | None:
    """Divide one size by another, or return None unless the division is sure to be exact."""
    (top, above), (bottom, below) = _split([dividend]), _split([divisor])
    if bottom <= 0 or top % bottom or not below <= above:
        return None
    return _join(top // bottom, above - below)


def _split(dims: Iterable[Dim]) -> tuple[int, Counter[str]]:
    factors = [factor for dim in dims for factor in str(dim).split("*")]
    numbers = [int(factor) for factor in factors if not factor.isidentifier()]
    return math.prod(numbers), Counter(factor for factor in factors if factor.isidentifier())


def _join(number: int, symbols: Counter[str]) -> Dim:
    if not symbols or number == 0:
        return number
    return "*".join([str(number)] * (number != 1) + sorted(symbols.elements()))
