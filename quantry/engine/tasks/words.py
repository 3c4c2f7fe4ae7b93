"""The word error rate between two models' texts, and how near it is to changing."""

import re
import unicodedata
from collections.abc import Sequence
from math import log10, sqrt
from typing import NamedTuple

import jiwer
import numpy as np

from quantry.engine.accuracy.estimates import MAX_SLACK_DB, Estimate, SampleSums
from quantry.engine.accuracy.intervals import percentile_interval, wilson
from quantry.engine.data.samples import Caption
from quantry.engine.tasks.examples import example
from quantry.engine.tasks.measured import Measured, ratio
from quantry.engine.tensors.arrays import Array
from quantry.schemas.task_report import TaskScore

# Chinese, Japanese and Thai are written without spaces, so each of their characters is a word.
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
# Until the samples show otherwise, a changed token is taken to change so many words, as if that had
# been seen eight times. For speech it is about what Whisper tiny shows, and the rest is judgement.
_WORDS_A_CHANGE = {True: 1.5, False: 3.0}
# Five fresh sets in six lie under one standard error.
_PRIOR_CHANGES, _SAFE_ERRORS = 8, 1.0


class Texts(NamedTuple):
    """Both models' answers to one sample."""

    caption: Caption
    expected: str
    got: str
    tokens: int
    """The float model made so many decisions."""
    changed: int
    """The candidate made so many of them otherwise. A decoder counts only the first."""
    leads: Array
    """See `leads_of`. It has the decisions that the candidate faced too."""


def leads_of(expected: Array, got: Array) -> Array:
    """For each row of logits, the float model's lead over its runner-up, and how far that moved."""
    two = np.argsort(expected, 1)[:, -2:]
    with np.errstate(invalid="ignore"):
        ours, theirs = (np.diff(np.take_along_axis(one, two, 1), axis=1) for one in (expected, got))
        return np.hstack([ours, np.nan_to_num(np.abs(theirs - ours))]).astype(float)


def change_rate(leads: Array) -> float:
    """How often a decision would change, if any of the closer ones' errors could befall it.

    Which error met which lead is luck, and a search would pick the candidate that had most of it.
    """
    margins, errors = leads[np.argsort(leads[:, 0])].T
    errors = np.sort(errors[: -(-len(errors) // 2)])
    larger = len(errors) - np.searchsorted(errors, margins, side="right")
    return float(larger.mean() / len(errors) / 2)  # half of the errors widen the lead


def words_of(text: str, spoken: bool) -> list[str]:
    """Cut a text into words. Speech has no case or punctuation, so there they do not count."""
    if spoken:
        letters = re.sub(r"[-\u2010-\u2015/]", " ", text.casefold())
        text = "".join(one for one in letters if not unicodedata.category(one).startswith("P"))
    return _UNSPACED.sub(r" \g<0> ", text).split()


def word_errors(reference: str, text: str, spoken: bool) -> tuple[int, int]:
    """The words changed, dropped or added, and the reference's number of words."""
    ours, theirs = words_of(reference, spoken), words_of(text, spoken)
    if not ours or not theirs:
        return len(ours) + len(theirs), len(ours)
    found = jiwer.process_words(" ".join(ours), " ".join(theirs))
    return found.substitutions + found.deletions + found.insertions, len(ours)


def measure_words(compared: Sequence[Texts], spoken: bool, fresh: float) -> Measured:
    """`wer` against the float model, and each model's own against the labels if there are any."""
    table = np.array([word_errors(one.expected, one.got, spoken) for one in compared], float)
    examples = [
        example(one.caption, one.expected.strip(), one.got.strip(), errors / max(words, 1))
        for one, (errors, words) in zip(compared, table, strict=True)
    ]
    labelled = [(one.caption.label, one) for one in compared if one.caption.label]
    ours, theirs = (
        np.array([word_errors(label, getattr(one, side), spoken) for label, one in labelled])
        .reshape(-1, 2)
        .sum(0)
        for side in ("expected", "got")
    )
    scores = {"wer": TaskScore(float_value=ratio(ours), value=ratio(theirs))} if ours[1] else {}
    caveats = {}
    if len(compared) > 3 and len({one.expected for one in compared}) == 1:
        said = "The float model gives the same text for every sample, which shows nothing."
        caveats["one_sided_decisions"] = said
    if caveats or not table[:, 1].any():
        return Measured({}, examples, scores, caveats=caveats)
    return Measured(
        {"wer": _estimate(SampleSums(table), compared, spoken, fresh)}, examples, scores
    )


def _estimate(sums: SampleSums, compared: Sequence[Texts], spoken: bool, fresh: float) -> Estimate:
    """A few samples show few errors, so the slack also goes by how near tokens came to changing."""
    errors, words = map(float, sums.total)
    value, changes = errors / words, sum(one.changed for one in compared)
    burst = (errors + _PRIOR_CHANGES * _WORDS_A_CHANGE[spoken]) / (changes + _PRIOR_CHANGES)
    low, high = wilson(min(value, 1), words / max(burst, errors / max(changes, 1), 1))
    if len(sums) > 1:
        ends = percentile_interval(value, ratio(sums.resampled), len(sums))
        low, high = max(min(low, ends[0]), 0), max(high, ends[1])
    rate = change_rate(np.concatenate([one.leads for one in compared]))
    expected = rate * burst * sum(one.tokens for one in compared) / words or value

    def slack(limit: float) -> tuple[float, float]:
        if not expected:
            return MAX_SLACK_DB, MAX_SLACK_DB
        # Errors come in bursts. Solve safe + spread * sqrt(safe) = limit for the rate `safe`.
        allowed = max(limit, 0.5 / words)
        spread = _SAFE_ERRORS * sqrt(max(2 * burst - 1, 1) / (words * fresh))
        safe = ((sqrt(spread**2 + 4 * allowed) - spread) / 2) ** 2
        return 20 * log10(allowed / expected), 20 * log10(safe / expected)

    return Estimate(value, (low, max(high, value)), slack)
