"""Using every core by working on several items at once, each on one thread."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from quantry.engine.compute.pulse import pulse
from quantry.hosting.cgroups import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, which in a container is not all of the machine's."""
    return usable_cores()


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int | None = None,
    ahead: int = 0,
) -> Iterator[Result]:
    """Like `map`, with few results in flight, so that memory does not grow with the items.

    Where items take very different times, `ahead` lets that many more finish out of turn.
    """
    for result in _in_order(work, items, threads or cores(), ahead):
        pulse()
        yield result
        del result


def _in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int
) -> Iterator[Result]:
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
