"""Three disjoint sets of samples: to calibrate, to search, and for the verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from quantry.engine.context import Context
from quantry.engine.data.samples import REPEATED, Rows, Sample, Samples, Seen
from quantry.schemas.recipe import SampleLimits

# These four are judgements, not tuned. More samples than the limits cost time and change little,
# and a recipe's `samples` can ask for more. The two last only decide when to warn.
USUAL_LIMITS = {"calibration": 256, "search": 256, "verdict": 1024}
_ENOUGH_TO_CALIBRATE = 128
_FEW_TO_CALIBRATE = 16
_FEW_TO_JUDGE = 8


@dataclass(frozen=True)
class Splits:
    """The samples that calibrate, those that the search sees, and those for the verdict."""

    calibration: Samples
    search: Samples
    verdict: Samples


def _no_sample(position: int) -> Sample:
    raise IndexError(position)


NO_SAMPLES = Samples(_no_sample, (), ())


def split_samples(
    data: Samples,
    evaluation: Samples,
    profiled: Seen,
    searching: bool,
    limits: SampleLimits,
    context: Context,
) -> Splits:
    """Divide samples among calibration, the search and the verdict.

    No row that a given profile, calibration or the search has seen counts for the verdict, and no
    row counts twice.

    Samples go in the order of their hashes, which shuffles data that was sorted by class and gives
    the same sets whatever the file's order. Calibration takes from the front and the verdict from
    the back, so a recipe with a report's counts gets the same two sets again.
    """
    most = USUAL_LIMITS | limits.model_dump(exclude_none=True)
    seen_rows = _rows_of_profile(profiled, (data, evaluation), context)
    known = data.row_marks() | seen_rows
    verdict = _distinct(evaluation, known, new=True)
    _warn_if_repeated(evaluation, known, bool(verdict), context)
    excluded = known if verdict else seen_rows
    seen, pool = _distinct(data, seen_rows, new=False), _distinct(data, seen_rows, new=True)

    if not verdict:
        if seen:
            held = (len(pool) + 1) // 2 if searching else len(pool)
        elif searching:
            held = round(len(pool) / 4 + 0.01)
        else:
            plenty = min(len(pool) - _ENOUGH_TO_CALIBRATE, len(pool) // 2)
            held = max(round(len(pool) / 4 + 0.01), plenty)
        held = max(held, len(pool) - most["calibration"] - searching * most["search"])
        pool, verdict = _cut(pool, min(held, most["verdict"]))
    search = NO_SAMPLES
    if searching:
        pool, search = _cut(pool, min(len(pool) if seen else (len(pool) + 1) // 3, most["search"]))
        if not search:
            search, verdict = _cut(verdict, (len(verdict) + 1) // 2)
    calibration, search = (seen or pool).first(most["calibration"]), search.first(most["search"])
    calibrated = calibration.row_marks()
    splits = Splits(
        calibration,
        search.counted_once(calibrated | seen_rows) or search,
        _cut(verdict, most["verdict"])[1].counted_once(excluded | calibrated | search.row_marks()),
    )
    _warn_if_few(splits, bool(data or evaluation), bool(profiled.runs), context)
    return splits


def _rows_of_profile(profiled: Seen, given: Sequence[Samples], context: Context) -> set[str]:
    """The marks of the rows that a profile has seen.

    A profile that records only runs reveals the rows of those runs that are at hand.
    """
    found, unmet = {*profiled.runs, *(profiled.rows or ())}, set(profiled.runs)
    for samples in given:
        own = ((digest, samples.rows_of(index)) for index, digest in enumerate(samples.digests))
        for digest, batch in (*own, *samples.regrouped_from.items()):
            if digest in unmet:
                unmet.remove(digest)
                found.update(mark for row in batch for mark in row.marks())
    if profiled.rows is None and unmet and any(given):
        context.warn(
            "profile_rows_unknown",
            f"The profile records whole runs, and {len(unmet):,} of them are not in the data. If "
            "their rows recur in other batches, the verdict cannot tell. Make the profile again "
            "with `quantry profile`, which records each row.",
        )
    return found


def _distinct(samples: Samples, known: Collection[str], new: bool) -> Samples:
    """Each run once, in the order of their hashes: those with a new row, or else those without."""
    first = {digest: index for index, digest in reversed(list(enumerate(samples.digests)))}
    ordered = (first[digest] for digest in sorted(first))
    return samples.take(i for i in ordered if new == any(_new_rows(samples.rows_of(i), known)))


def _new_rows(rows: Rows, known: Collection[str]) -> list[bool]:
    return [not row.is_among(known) for row in rows if row.position != REPEATED]


def _warn_if_repeated(
    evaluation: Samples, known: Collection[str], some_are_new: bool, context: Context
) -> None:
    new = [one for i in range(len(evaluation)) for one in _new_rows(evaluation.rows_of(i), known)]
    if not all(new):
        then = "are left out of the verdict" if some_are_new else "prove nothing, so none is used"
        context.warn(
            "evaluation_repeats_calibration",
            f"{new.count(False)} of the {len(new)} evaluation samples are also calibration data. "
            f"They {then}.",
        )


def _cut(samples: Samples, from_the_back: int) -> tuple[Samples, Samples]:
    at = max(len(samples) - from_the_back, 0)
    return samples.take(range(at)), samples.take(range(at, len(samples)))


def _warn_if_few(splits: Splits, given: bool, profiled: bool, context: Context) -> None:
    calibrating, judging = splits.calibration.row_count, splits.verdict.row_count
    if given and not judging:
        if profiled:
            why = "The profile has seen every sample"
        elif splits.calibration.counted_once().row_count + splits.search.row_count == 1:
            why = "There is only one distinct sample"
        else:
            why = "Calibration takes whole batches, and they hold every distinct sample"
        context.warn(
            "no_unseen_samples",
            f"{why}, so none is left to verify the model on. Give more, or an evaluation set.",
        )
    elif 0 < calibrating < _FEW_TO_CALIBRATE or 0 < judging < _FEW_TO_JUDGE:
        context.warn(
            "few_samples",
            f"Very few distinct samples: {calibrating} to calibrate and {judging} for the verdict. "
            "A hundred or more give a better model and a verdict that can be relied on.",
        )
