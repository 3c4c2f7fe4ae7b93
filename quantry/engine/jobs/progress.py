"""A job's progress as its caller hears it: never going back, and never silent for long."""

import time

from quantry.engine.context import Progress

# Judgements. A step that does not know its length creeps on by ever less, up to this share.
_QUIET_SECONDS, _MOST_CREEP, _HALFWAY_PULSES = 1.0, 0.02, 20


class SteadyProgress:
    """Passes reports on, and repeats the last one when work is done in silence."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._stage = progress, ""
        self._share = self._shown = self._said_at = 0.0
        self._pulses = 0

    def report(self, stage: str, share: float) -> None:
        if stage != self._stage or share > self._share:
            self._pulses = 0
        self._stage, self._share = stage, share
        self._show(share)

    def pulse(self) -> None:
        if time.monotonic() >= self._said_at + _QUIET_SECONDS:
            self._pulses += 1
            room = min(_MOST_CREEP, 1 - self._share)
            self._show(self._share + room * self._pulses / (self._pulses + _HALFWAY_PULSES))

    def _show(self, share: float) -> None:
        self._shown, self._said_at = max(self._shown, share), time.monotonic()
        self._progress(self._stage, self._shown)
