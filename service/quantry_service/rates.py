"""Limiting how often each key may call. In memory, since Redis writes every change to disk."""

import math
import time
from collections.abc import Callable

from quantry_service.problems import Refusal


class Rates:
    """A token bucket for each caller, which holds a minute's requests and refills steadily."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute = per_minute
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def count(self, caller: str) -> None:
        """Count one request, or refuse it if the caller's bucket is empty."""
        now, per_second = self._clock(), self._per_minute / 60
        left, then = self._buckets.get(caller, (self._per_minute, now))
        left = min(self._per_minute, left + (now - then) * per_second)
        if left < 1:
            seconds = math.ceil((1 - left) / per_second)
            message = (
                f"The limit is {self._per_minute:,} requests a minute. Try again in {seconds} s, "
                "and follow a job with ?wait= or /events rather than by polling."
            )
            raise Refusal(429, "rate_limited", message, {"Retry-After": str(seconds)})
        self._buckets[caller] = (left - 1, now)
