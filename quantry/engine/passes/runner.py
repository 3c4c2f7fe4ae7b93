"""Running a list of passes, and dropping the one that fails."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from quantry.engine.compute.pulse import pulse
from quantry.engine.graph.editor import Editor

_log = logging.getLogger(__name__)

Objection = Callable[[ir.Model], str | None]
"""Says what is wrong with a rewritten model, or gives None if nothing is."""


class WorkingCopy(Editor):
    """The copy of a model that passes edit, with the original and the opset to aim for."""

    def __init__(self, original: ir.Model, wanted_opset: int) -> None:
        super().__init__(original.clone())
        self.original, self.wanted_opset = original, wanted_opset

    def start_over(self) -> None:
        """Undo every edit."""
        self.model = self.original.clone()
        self.collect_names()


@dataclass(frozen=True)
class Pass:
    """One rewrite that keeps what a model computes. Warnings and logs call it by its name."""

    name: str
    run: Callable[[WorkingCopy], object]
    least_opset: int = 0
    """The pass is skipped on a model of an older opset."""
    lasting_opset: int = 0
    """Its result cannot be lowered to an older opset than this."""
    required: bool = False
    """No model can be quantized without it, so it is never dropped."""
    completes: bool = False
    """It finishes what earlier passes begin, so their results are never checked without it."""


class _PassFailed(Exception):
    def __init__(self, culprit: Pass, reason: str) -> None:
        super().__init__(f"The pass {culprit.name} failed, because {reason}.")
        self.culprit, self.reason = culprit, reason


def run_passes(
    model: ir.Model,
    passes: Sequence[Pass],
    opset: int,
    objection: Objection,
    warn: Callable[[str], None],
) -> ir.Model:
    """Apply the passes to a copy of the model, leaving out each one that raises or goes wrong.

    The result is checked once. Only if that check objects are shorter lists of passes tried, to
    find the pass at fault. `warn` gets a message for each pass that is left out.
    """
    kept = list(passes)

    def attempt(chosen: Sequence[Pass]) -> ir.Model | str:
        try:
            result = _apply(model, chosen, opset)
        except _PassFailed as failure:
            if not failure.culprit.required:
                raise
            # It may have tripped over the work of an earlier pass, which can be dropped.
            _log.warning("%s", failure, exc_info=failure.__cause__)
            return f"`{failure.culprit.name}` raised {failure.__cause__!r}"
        return objection(result) or result

    while True:
        try:
            if isinstance(outcome := attempt(kept), ir.Model):
                return outcome
            raise _find_culprit(kept, attempt, outcome)
        except _PassFailed as failure:
            culprit, reason = failure.culprit, failure.reason
            _log.warning("%s", failure, exc_info=failure.__cause__)
        if culprit.required:
            warn(f"Every rewrite after `{culprit.name}` was left out, because {reason}.")
            return _apply(model, [one for one in kept if one.required], opset)
        warn(f"The rewrite `{culprit.name}` was left out, because {reason}.")
        kept.remove(culprit)


def _apply(model: ir.Model, passes: Sequence[Pass], opset: int) -> ir.Model:
    copy = WorkingCopy(model, opset)
    for one in passes:
        try:
            if copy.opset >= one.least_opset:
                one.run(copy)
                pulse()
        except MemoryError:
            raise
        except Exception as error:
            raise _PassFailed(one, f"it raised {error!r}") from error
    return copy.model


def _find_culprit(
    passes: Sequence[Pass], attempt: Callable[[Sequence[Pass]], ir.Model | str], reason: str
) -> _PassFailed:
    """Bisect for the first pass with which an attempt fails. With all, it failed for `reason`."""
    suspects = sorted(passes, key=lambda one: (not one.required, not one.completes))
    reasons = {len(suspects) - 1: reason}

    def goes_wrong(last: int) -> bool:
        outcome = attempt([one for one in passes if one.required or one in suspects[: last + 1]])
        if isinstance(outcome, str):
            reasons[last] = outcome
        return last in reasons

    first = bisect_left(range(len(suspects) - 1), True, key=goes_wrong)
    return _PassFailed(suspects[first], reasons[first])
